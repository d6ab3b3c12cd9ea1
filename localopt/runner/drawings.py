"""Sampling the hardest sentences while the inputs are at hand, so that the report needs only the folder."""

import json
from collections.abc import Sequence
from pathlib import Path

from localopt.analysis.inside import head_shares
from localopt.atomic import write_file
from localopt.measures.landscape import optima_seen, word_rows
from localopt.report.hardest import hardest_sentences
from localopt.runner.reopened import decode_sentences
from localopt.runner.trials import Trial
from localopt.store.folder import HARDEST
from localopt.store.tables import Tables

_SAMPLES = 200
_MAX_STATES = 20_000
_MOST_WORDS = 150
"""A longer sentence would be slow to sample, and too large to read."""


def write_hardest(folder: Path, trials: Sequence[Trial], tables: Tables) -> None:
    chosen = hardest_sentences(tables)
    chosen = chosen[(chosen.optima > 0) & (chosen.n_words <= _MOST_WORDS)]
    by_name, drawings = {trial.record.name: trial for trial in trials}, []
    for name, own in chosen.groupby("trial", observed=True, sort=False):
        trial = by_name[name]
        for sentence in decode_sentences(trial, own.position.tolist(), folder):
            best = sentence.best_tree(trial.record.single_root)
            assert best is not None
            trees, sampling = optima_seen(
                sentence, trial.record.single_root, _SAMPLES, trial.seed, _MAX_STATES
            )
            drawings.append(
                {
                    "trial": name,
                    "position": sentence.position,
                    "forms": [word.get("form") for word in word_rows(sentence)],
                    "best": best[1:].tolist(),
                    "shares": [list(shares.items()) for shares in head_shares(trees)],
                    "sampling": sampling,
                }
            )
    write_file(folder / HARDEST, json.dumps(drawings) + "\n")
