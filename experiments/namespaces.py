"""Check that a sweep across several hosts with faulty links gives the same tables as a local run.

The hosts are network namespaces of this machine, and no packet leaves them. The client and the scheduler
share one host, the hub, which has a bridge to three workers. The first worker cannot see the inputs or the
run folder, the second has a delayed link, and the link of the third is cut midway.

The script needs root, and the programs `ip`, `unshare`, `vde_switch` and `wirefilter`.
"""

import contextlib
import os
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd
import tomli_w

import localopt
from experiments.common import long_table, score_dataset, treebank
from localopt.runner.status import run_status

_HUB, _BLIND, _DELAYED, _CUT = (
    f"localopt-{name}-{os.getpid()}" for name in ("hub", "blind", "delayed", "cut")
)
_ADDRESSES = {host: f"10.77.0.{number}" for number, host in enumerate((_HUB, _BLIND, _DELAYED, _CUT), 1)}
_SCHEDULER = f"tcp://{_ADDRESSES[_HUB]}:8786"
_DELAY_MILLISECONDS = 40
_PROGRAMS = ("ip", "unshare", "vde_switch", "wirefilter")


class Network(contextlib.ExitStack):
    """Hosts that are simulated by network namespaces. Leaving the `with` block removes them."""

    def ip(self, host: str, command: str) -> None:
        """Run a command of the program `ip` in a host's network namespace."""
        subprocess.run(["ip", "-n", host, *command.split()], check=True)

    def start(self, host: str, script: str) -> subprocess.Popen[bytes]:
        """Start a shell script on a host, and return its process, which is killed when the network closes."""
        quiet = {"stdin": subprocess.DEVNULL, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        process = subprocess.Popen(
            ["ip", "netns", "exec", host, "sh", "-c", script], start_new_session=True, **quiet
        )
        self.callback(_end, process)
        return process

    def build(self, folder: Path) -> None:
        """Create the hosts, and link each worker's host to the scheduler's, one of them with a delay.

        `folder` gets the socket of the virtual switch that the delayed link goes through.
        """
        for host in _ADDRESSES:
            subprocess.run(["ip", "netns", "add", host], check=True)
            self.callback(subprocess.run, ["ip", "netns", "delete", host])
            self.ip(host, "link set lo up")
        for bridge in ("main", "slow"):
            self.ip(_HUB, f"link add {bridge} up type bridge")
        self.ip(_HUB, f"address add {_ADDRESSES[_HUB]}/24 dev main")
        for link, host in enumerate((_BLIND, _DELAYED, _CUT)):
            self.ip(_HUB, f"link add link{link} type veth peer name eth0 netns {host}")
            self.ip(_HUB, f"link set link{link} up master {'slow' if host == _DELAYED else 'main'}")
            self.ip(host, f"address add {_ADDRESSES[host]}/24 dev eth0")
            self.ip(host, "link set eth0 up")
        for tap, bridge in (("near", "main"), ("far", "slow")):
            self.ip(_HUB, f"tuntap add {tap} mode tap")
            self.ip(_HUB, f"link set {tap} up master {bridge}")
        self.start(_HUB, f"sleep infinity | vde_switch --hub --tap far --sock {folder}/switch")
        time.sleep(1)
        self.start(
            _HUB, f"sleep infinity | wirefilter -v {folder}/switch:tap://near -d {_DELAY_MILLISECONDS}"
        )


def _end(process: subprocess.Popen[bytes]) -> None:
    """Kill a process with its whole process group, and wait for it to end."""
    with contextlib.suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()


def write_inputs(folder: Path) -> Path:
    """Write a sweep's config and its three inputs into a new folder, and return the config's path.

    Each input is handled differently: an .npz file is read in place, a CSV file with a row for each arc must
    be split into sentences, and a treebank needs a model to be trained.
    """
    folder.mkdir()
    shutil.copy(score_dataset("rbg_tr")["path"], folder / "arrays.npz")
    shutil.copy(treebank("tr", "dev"), folder / "dev.conllu")
    rows = long_table("rbg_tr")
    rows.to_csv(folder / "table.csv", index=False)
    datasets = {
        "arrays": {"kind": "scores", "path": "arrays.npz"},
        "table": {"kind": "scores", "path": "table.csv"},
        "trained": {
            "kind": "treebank",
            "train": "dev.conllu",
            "path": "dev.conllu",
            "allow_test_in_train": True,
            "epochs": 1,
            "limit": 300,
        },
    }
    sweep = {"grid": {"datasets.arrays.root_bias": [-1.0, 0.0, 1.0, 2.0], "seed": [0, 1]}}
    config = {"datasets": datasets, "sweep": sweep, "search": {"restarts": 20}}
    (folder / "sweep.toml").write_text(tomli_w.dumps(config))
    return folder / "sweep.toml"


def share_done(out: Path) -> float:
    """Return the share of sentences that the run in the folder `out` has finished, or 0 before it starts."""
    with contextlib.suppress(localopt.InputError):
        trials = run_status(out)[1]
        return trials.done.sum() / trials.sentences.sum()
    return 0.0


def main(folder: Path) -> None:
    """Run a sweep locally and on the simulated hosts, cutting one link, and check that the tables agree."""
    missing = [program for program in _PROGRAMS if not shutil.which(program)]
    if missing:
        sys.exit(f"These programs are not installed: {', '.join(missing)}")
    config, out, python = write_inputs(folder / "shared"), folder / "shared/out", shlex.quote(sys.executable)
    expected = localopt.run(config, folder / "local", report=False)
    with Network() as network:
        network.build(folder)
        network.start(
            _HUB, f"{python} -m dask scheduler --host {_ADDRESSES[_HUB]} --dashboard-address 127.0.0.1:0"
        )
        for host in (_BLIND, _DELAYED, _CUT):
            worker = f"{python} -m dask worker {_SCHEDULER} --host {_ADDRESSES[host]} --nthreads 1 --no-nanny"
            worker += " --dashboard-address 127.0.0.1:0"
            if host == _BLIND:
                worker = "unshare --mount sh -c " + shlex.quote(
                    f"mount -t tmpfs none {config.parent} && {worker}"
                )
            network.start(host, worker)
        time.sleep(10)
        options = f"--scheduler {_SCHEDULER} --no-report --set cluster.timeouts.silent=8"
        client = network.start(_HUB, f"{python} -m localopt run {config} --out {out} {options}")
        while client.poll() is None and share_done(out) < 0.4:
            time.sleep(0.5)
        network.ip(_CUT, "link set eth0 down")
        print(f"The link was cut with {share_done(out):.0%} done. The run ended with status {client.wait()}")
    print((out / "run.log").read_text())
    run = localopt.load_run(out)
    for name in ("sentences", "branches", "summary", "groups"):
        pd.testing.assert_frame_equal(run.table(name), expected.table(name), check_exact=True)
    print(
        f"All tables equal a local run's, over {len(run.sentences):,} sentences. Tasks by host and dataset:"
    )
    hosts = run.tasks.worker.str.extract(r"//(.*):")[0].map(
        {address: host.split("-")[1] for host, address in _ADDRESSES.items()}
    )
    print(pd.crosstab(hosts, run.tasks.dataset))
    if set(hosts) != {"blind", "delayed", "cut"}:
        sys.exit("Some host did no task, so this run shows nothing about its link")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
