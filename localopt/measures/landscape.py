"""Where a sentence's optima agree and differ, from all of them or from a uniform sample."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import numpy as np
from pydantic import Field

from localopt.config.settings import Settings, Whole
from localopt.datasets.sentence import Sentence
from localopt.measures.base import REAL, TEXT, WHOLE, Columns, ExtraTable, Measure, Setup, Types, mean
from localopt.trees.counting.tally import DEFAULT_MAX_STATES
from localopt.trees.digits import exact_arcs, score_gap
from localopt.trees.optima.ranked import by_falling_score
from localopt.trees.optima.sampling import Sampler

WORDS = ExtraTable(
    "words",
    {"word": WHOLE, "form": TEXT, "upos": TEXT, "best_head": WHOLE, "gold_head": WHOLE}
    | {"optimum_share": REAL, "climb_share": REAL},
)


class LandscapeSettings(Settings):
    samples: Whole = Field(0, le=1_000_000)


class Landscape(Measure):
    name = "landscape"
    settings = LandscapeSettings
    depends_on = ("count.single_root", "landscape.samples", "search.restarts", "seed")
    uses_gold = True
    columns: ClassVar[Types] = {"second_best_gap": REAL, "disputed_words": WHOLE, "sampling": TEXT}
    gold_columns: ClassVar[Types] = {"optima_mean_uas": REAL}
    table = WORDS
    summary_columns: ClassVar[Types] = {"disputed_words": REAL, "optima_mean_uas": REAL}
    shares = ("optima_mean_uas",)

    def applies(self, setup: Setup, has_gold: bool) -> bool:
        return bool(setup.get("landscape.samples"))

    def compute(self, sentences: Sequence[Sentence], setup: Setup) -> Columns:
        rows = [_survey(sentence, *(setup[key] for key in self.depends_on)) for sentence in sentences]
        return {name: [row.get(name) for row in rows] for name in self.stored}

    def summarise(self, sentences: Mapping[str, np.ndarray]) -> dict[str, Any]:
        return {
            "disputed_words": mean(sentences["disputed_words"]),
            "optima_mean_uas": mean(sentences["optima_mean_uas"], sentences["n_words"]),
        }


def optima_seen(
    sentence: Sentence, single_root: bool, samples: int, seed: int, max_states: int = DEFAULT_MAX_STATES
) -> tuple[np.ndarray, str]:
    """All optima of a sentence that has a tree, or else a sample. The second result says which."""
    sampler = Sampler(sentence.ranking(single_root), seed, max_states)
    if (trees := sampler.all_up_to(samples)) is not None:
        return trees, "all"
    sample = sampler.draw(samples)
    return sample.trees, "uniform" if sample.uniform else "approximate"


def word_rows(sentence: Sentence) -> list[dict[str, Any]]:
    """What is known of each word before any tree is drawn."""
    rows: list[dict[str, Any]] = [{"word": word} for word in range(1, len(sentence.scores))]
    if sentence.annotated:
        for row, word, head in zip(rows, sentence.annotated.words, sentence.annotated.heads, strict=True):
            row |= {"form": word.form, "upos": None if word.upos == "_" else word.upos, "gold_head": head}
    elif sentence.gold is not None:
        for row, head in zip(rows, sentence.gold[1:].tolist(), strict=True):
            row["gold_head"] = head
    return rows


def _survey(sentence: Sentence, single_root: bool, samples: int, restarts: int, seed: int) -> dict[str, Any]:
    words, best = word_rows(sentence), sentence.best_tree(single_root)
    if best is None:
        return {"sampling": "all", "disputed_words": 0, "words": words}
    trees, sampling = optima_seen(sentence, single_root, samples, seed)
    shares = {"best_head": best[1:], "optimum_share": (trees == best)[:, 1:].mean(axis=0)}
    if climbs := sentence.climbs(single_root, restarts or samples, seed):
        shares["climb_share"] = climbs.times @ (climbs.ends == best)[:, 1:] / climbs.times.sum()
    for name, values in shares.items():
        for word, value in zip(words, values.tolist(), strict=True):
            word[name] = value
    row = {"sampling": sampling, "disputed_words": int((shares["optimum_share"] < 1).sum()), "words": words}
    if len(trees) > 1 or sampling != "all":
        ranked = by_falling_score(exact_arcs(sentence.scores), sentence.ranking(single_root))
        row["second_best_gap"] = score_gap(sentence.scores, *itertools.islice(ranked, 2))
    if sentence.gold is not None:
        row["optima_mean_uas"] = float((trees == sentence.gold)[:, 1:].mean())
    return row
