"""Long tables, with a row per arc. An arc that has no row is forbidden."""

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from localopt.datasets.formats.stored import Stored
from localopt.errors import InputError
from localopt.trees.matrix import length_fault

COLUMNS = ("sentence_id", "head", "dependent", "score")
CHUNK_ROWS = 65_536


class Arcs(NamedTuple):
    """Some rows of a table."""

    rows: np.ndarray
    """Their numbers, for messages."""
    heads: np.ndarray
    dependents: np.ndarray
    """Like `heads`, as floats: an index of any size must be seen before it is refused."""
    scores: np.ndarray


Chunks = Iterator[tuple[pa.Array, Callable[[], Arcs]]]
"""The sentence ids of some rows, with a way to decode the rest of them."""


def find_columns(place: str, names: Sequence[str]) -> list[int]:
    """Where each of `COLUMNS` is, whatever its case."""
    plain = [name.strip().lower().replace(" ", "_") for name in names]
    for column in COLUMNS:
        if plain.count(column) != 1:
            raise InputError(
                f"{place}: the column {column!r} is {'repeated' if column in plain else 'missing'}. "
                f"A long table has the columns {', '.join(COLUMNS)}; this one has " + ", ".join(names)[:200]
            )
    return [plain.index(column) for column in COLUMNS]


def assemble(path: Path, row_name: str, read_chunks: Callable[[], Chunks]) -> Iterator[Stored]:
    """Sentences in the order of their first rows, which may be mixed with other sentences' rows.

    A first pass finds where each sentence ends, so only sentences that are under way are held.
    """
    last_chunk = {key: n for n, (ids, _) in enumerate(read_chunks()) for key in ids.unique().to_pylist()}
    under_way: dict[str, list[Arcs]] = {}
    spellings = Counter(map(_plain, last_chunk))
    lookalikes: dict[str, dict[str, set[tuple[float, float]]]] = defaultdict(dict)
    for number, (ids, decode) in enumerate(read_chunks()):
        arcs = decode()
        for name, indices in (("head", arcs.heads), ("dependent", arcs.dependents)):
            sound = np.isfinite(indices) & (indices >= 0) & (indices == np.floor(indices))
            for row, index in zip(arcs.rows[~sound][:1], indices[~sound], strict=False):
                found = "empty" if np.isnan(index) else f"{index:g}"
                raise InputError(f"{path}, {row_name} {row}: the {name} is {found}, not a word's number or 0")
        encoded = ids.dictionary_encode()
        codes = encoded.indices.to_numpy()
        groups = np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes))[:-1])
        for key, group in zip(encoded.dictionary.to_pylist(), groups, strict=True):
            if not key:
                raise InputError(f"{path}, {row_name} {arcs.rows[group[0]]}: the sentence_id is empty")
            under_way.setdefault(key, []).append(Arcs(*(column[group] for column in arcs)))
        for key in list(under_way):
            if last_chunk.get(key, 0) > number:
                break
            whole = Arcs(*map(np.concatenate, zip(*under_way.pop(key), strict=True)))
            if spellings[plain := _plain(key)] > 1:
                _check_not_divided(f"{path}, {row_name} {whole.rows[0]}", key, whole, lookalikes[plain])
            yield _matrix(path, row_name, key, whole)


def _plain(key: str) -> str:
    return unicodedata.normalize("NFKC", key).casefold().strip(" .")


def _check_not_divided(
    place: str, key: str, arcs: Arcs, lookalikes: dict[str, set[tuple[float, float]]]
) -> None:
    """Two sentences share some arc. Two spellings of one sentence's id do not."""
    own = set(zip(arcs.heads.tolist(), arcs.dependents.tolist(), strict=True))
    for other, others in lookalikes.items():
        if own.isdisjoint(others):
            raise InputError(
                f"{place}: the ids {other!a} and {key!a} look like two spellings for one sentence"
            )
    lookalikes[key] = own


def _matrix(path: Path, row_name: str, key: str, arcs: Arcs) -> Stored:
    n_words = int(max(arcs.heads.max(), arcs.dependents.max()))
    if fault := length_fault(n_words):
        return Stored(key, None, fault, n_words if n_words < 2**53 else None)
    cells = (arcs.heads * (n_words + 1) + arcs.dependents).astype(np.int64)
    order = np.argsort(cells, kind="stable")
    for repeat in np.flatnonzero(np.diff(cells[order]) == 0)[:1]:
        first, second = order[repeat : repeat + 2]
        raise InputError(
            f"{path}, {row_name} {arcs.rows[second]}: sentence {key!r} already has an arc from head "
            f"{arcs.heads[first]:g} to word {arcs.dependents[first]:g}, in {row_name} {arcs.rows[first]}. "
            "Each sentence needs its own id"
        )
    values = np.full((n_words + 1, n_words + 1), -np.inf, arcs.scores.dtype)
    values.put(cells, arcs.scores)
    return Stored(key, values, named_axes=True)
