"""A dry run."""

import pandas as pd

from localopt.errors import naming
from localopt.measures.registry import READING
from localopt.runner import in_process
from localopt.runner.experiment import Experiment
from localopt.runner.journal import Journal
from localopt.runner.status import trial_status
from localopt.runner.verdicts import conclude
from localopt.store.ledger import Ledger


def rehearse(experiment: Experiment) -> pd.DataFrame:
    """Check every input through in this process, and write nothing. Returns how far each trial is."""
    experiment.list_inputs()
    journal, ledger, checked = Journal(), Ledger(experiment.folder), set()
    with journal.phase("Checking the inputs"), naming(experiment.source):
        experiment.gather(ledger)
        for trial in experiment.trials:
            if (
                trial.dataset.files
                and (which := (trial.record.keys[READING.name], trial.record.model)) not in checked
            ):
                checked.add(which)
                with naming(f"datasets.{trial.record.dataset}"):
                    ledger.rows[READING.name].add(in_process.check(trial), key=which[0], task=None)
        ledger.refresh()
        conclude(experiment.trials, ledger)
    journal.warn_of_inputs(trial.record for trial in experiment.trials)
    return trial_status(ledger, [trial.record for trial in experiment.trials])
