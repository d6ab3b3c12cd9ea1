"""A signal is obeyed, whatever becomes of the first KeyboardInterrupt."""

import contextlib
import pickle
import signal
import subprocess
import sys
import time

import pytest

from localopt.signals import signals_deferred, termination_as_interrupt

pytestmark = pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])


@pytest.fixture(autouse=True)
def usual_handler(number):
    """The tests may have been started with the signal ignored, as under nohup."""
    usual = signal.default_int_handler if number == signal.SIGINT else signal.SIG_DFL
    earlier = signal.signal(number, usual)
    yield
    left = signal.signal(number, earlier)
    assert left == usual


def swallow(number):
    with contextlib.suppress(KeyboardInterrupt):
        signal.raise_signal(number)


def replace_and_catch(number):
    """As `pickle` and Dask do between them."""
    with contextlib.suppress(pickle.PicklingError):
        try:
            signal.raise_signal(number)
        except KeyboardInterrupt:
            raise pickle.PicklingError from None


def drop_in_a_destructor(number):
    class Doomed:
        def __del__(self):
            signal.raise_signal(number)

    Doomed()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("lose", [swallow, replace_and_catch, drop_in_a_destructor])
def test_a_lost_interrupt_is_raised_again(number, lose):
    steps = []
    with pytest.raises(KeyboardInterrupt), termination_as_interrupt():
        lose(number)
        time.sleep(60)
        steps.append("went on")
    assert steps == []


def test_an_interrupt_that_is_lost_at_the_very_end_is_raised_too(number):
    with pytest.raises(KeyboardInterrupt), termination_as_interrupt():
        swallow(number)


def test_an_error_that_took_the_place_of_an_interrupt_is_not_shown(number):
    with pytest.raises(KeyboardInterrupt), termination_as_interrupt():
        swallow(number)
        raise ImportError("initialisation failed")


def test_only_a_second_signal_cuts_the_cleaning_up_short(number):
    steps = []
    with pytest.raises(KeyboardInterrupt), termination_as_interrupt():
        try:
            signal.raise_signal(number)
        finally:
            time.sleep(0.3)
            steps.append("cleaned up")
            signal.raise_signal(number)
            steps.append("went on")
    assert steps == ["cleaned up"]


def test_a_deferred_signal_is_obeyed_when_the_block_has_ended(number):
    steps = []
    with pytest.raises(KeyboardInterrupt), termination_as_interrupt():
        with signals_deferred():
            signal.raise_signal(number)
            time.sleep(0.3)
            steps.append("started")
        steps.append("went on")
    assert steps == ["started"]


# A dataclass or a named tuple runs its methods' source through `exec`, so a signal during an import can
# land there.
SIGNALLED_INSIDE_EXEC = """
import signal
from localopt.cli import main

@main.command()
def work():
    exec("signal.raise_signal({number})")

main(["work"])
"""


def test_a_signal_inside_exec_ends_the_command_with_status_130(number, tmp_path):
    (tmp_path / "signalled.py").write_text(SIGNALLED_INSIDE_EXEC.format(number=int(number)))
    done = subprocess.run([sys.executable, "-m", "signalled"], cwd=tmp_path, timeout=60)
    assert done.returncode == 130


def test_the_block_ends_in_the_plain_interrupt_by_which_python_stops_a_script(number):
    with pytest.raises(KeyboardInterrupt) as caught, termination_as_interrupt():
        signal.raise_signal(number)
    assert caught.type is KeyboardInterrupt
