"""Functions that work out which of a run's trials a user means by a name.

A trial is one dataset under one choice of settings. Tables print its name in several forms, and a user may
type any of them.
"""

from collections import defaultdict
from collections.abc import Sequence

from localopt.analysis.comparison import as_a_group
from localopt.analysis.groups import groups_of
from localopt.analysis.pairing import Chosen, listed
from localopt.config.schema import nearest
from localopt.errors import InputError
from localopt.report.names import group_title, row_name
from localopt.store.migrations import up_to_date
from localopt.store.tables import Tables
from localopt.wording import one_line


def stored_name(run: Tables, name: str) -> str:
    """Return the full name of the trial that a user has called `name`, which may be a shorter printed form.

    A trial is one dataset under one choice of settings. Its full name, such as "noise (seed=0, signal=1.0)",
    is the one in the stored tables. InputError is raised if `name` fits no trial, or several.
    """
    trials = _trials_of_one_group(run, name)
    if len(trials) > 1:
        raise _several(run, name, trials)
    return trials[0]


def chosen_trials(a: Tables, b: Tables | None, names: Sequence[str] | None) -> Chosen | None:
    """Turn the two `names` that a user wants to compare into two lists of full names of trials.

    A trial is one dataset under one choice of settings. Each name may mean one trial, or a group of trials
    that repeat one experiment, such as with different seeds. The first name is looked up in the run `a`, and
    the second in `b` (in `a` if `b` is None). Return None if `names` is None.
    """
    if names is None:
        return None
    if isinstance(names, str) or len(names) != 2:
        raise InputError(f"trials must be the names of two trials, not {names!r}")
    return _trials_of_one_group(a, names[0]), _trials_of_one_group(b or a, names[1])


def _trials_of_one_group(run: Tables, name: str) -> list[str]:
    """Return the full names of the trials that a user means by `name`.

    A trial is one dataset under one choice of settings. `name` may mean one trial, or a group of trials that
    repeat one experiment, such as with different seeds. InputError is raised if it is unknown or ambiguous.
    """
    # If the name has several meanings, a trial's stored name comes first, then a row of the report's first
    # table, and then any other printed name.
    stored = [trial.name for trial in run.record.trials]
    if name in stored:
        return [name]
    manifest = up_to_date(run).record
    groups = groups_of(manifest)
    singles = [as_a_group(index, group, manifest) for group in groups for index in group.indices]
    spellings = [
        [(row_name(group, manifest), group) for group in groups],
        [(group_title(group), group) for group in singles],
        [(row_name(group, manifest), group) for group in singles],
        [(group_title(group), group) for group in groups],
        [(group.name, group) for group in groups],
        [(group.dataset, group) for group in groups],
        [(group.title, group) for group in groups],
    ]
    meanings: dict[str, list[list[str]]] = {}
    for spelling in spellings:
        by_name = defaultdict(list)
        for printed, group in spelling:
            by_name[one_line(printed)].append([stored[index] for index in group.indices])
        meanings = by_name | meanings
    matches = meanings.get(one_line(str(name)))
    if not matches:
        raise InputError(
            f"{run.folder}: no trial is named {name!r}{nearest(str(name), [*stored, *meanings])}. "
            f"It has {listed(stored)}"
        )
    if len(matches) > 1:
        raise _several(run, name, [trial for trials in matches for trial in trials])
    return matches[0]


def _several(run: Tables, name: str, trials: Sequence[str]) -> InputError:
    """Return the error that says that `name` is ambiguous, and lists the `trials` that it could mean."""
    return InputError(
        f"{run.folder}: {name!r} stands for {len(trials):,} trials, so name one of them: {listed(trials)}"
    )
