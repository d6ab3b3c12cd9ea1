"""Which gold tree belongs to which matrix. A wrong match gives a plausible, wrong accuracy."""

import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from localopt.datasets.conll import Block
from localopt.errors import InputError

SORTING_HINT = (
    "Parsers sort sentences by length, so the scores may be in another order. "
    "Save each sentence's sent_id with "
    "them: as its key, or as the array `ids` of a padded batch"
)


class Match(NamedTuple):
    blocks: list[Block]
    """In the order of the scores."""
    by_position: bool
    warnings: list[str]


def match_gold(keys: Sequence[str | None], blocks: list[Block], scores: str) -> Match:
    """`keys` has the ids that the score file gives, and `scores` names that file in messages."""
    path, sent_ids = blocks[0].path, [block.sent_id for block in blocks]
    known = set(sent_ids) - {None}
    keys = [key if key in known else _as_whole_number(key) for key in keys]
    if all(key in known for key in keys):
        return _by_id(keys, blocks, scores)
    numbers = _numbering(keys) if len(keys) == len(blocks) else None
    pairs = itertools.zip_longest(keys, sent_ids)
    moved = next((key for key, sent_id in pairs if key in known and key != sent_id), None)
    # Ids that count from 0 beside a treebank's that count from 1 are the one harmless way to overlap.
    if moved is not None and not (numbers is not None and _numbering(sent_ids) == sorted(numbers)):
        stranger = next(key for key in keys if key not in known)
        lack = (
            "some of its sentences have no id"
            if stranger is None
            else f"no sentence has the sent_id {stranger!r}"
        )
        raise InputError(
            f"{path}: the ids in {scores} contradict its order, as {moved!r} stands in another place, "
            "and they "
            f"cannot be joined by id, since {lack}"
        )
    if numbers is not None and (moved is not None or numbers != sorted(numbers)):
        warning = (
            f"the ids in {scores} are not the treebank's sent_ids, so their numbers are taken as its order"
        )
        return Match([blocks[number] for number in numbers], False, [warning])
    if len(keys) > len(blocks):
        following = keys[len(blocks)] or str(len(blocks))
        raise InputError(
            f"{path}: ends after {len(blocks):,} sentences, but {scores} goes on with {following!r}"
        )
    if len(keys) < len(blocks):
        spare = blocks[len(keys)]
        raise InputError(
            f"{path}, line {spare.first_word_line}: "
            f"sentence {spare.sent_id or str(len(keys))!r} has no scores: "
            f"{scores} ends after {len(keys):,} sentences"
        )
    return Match(blocks, True, [])


def _as_whole_number(key: str | None) -> str | None:
    """pandas writes the id 1 as 1.0 once its column has been a column of floats."""
    return key and re.sub(r"^([0-9]+)[.,]0+$", r"\1", key)


def _by_id(keys: Sequence[str | None], blocks: list[Block], scores: str) -> Match:
    if list(keys) == [block.sent_id for block in blocks]:
        return Match(blocks, False, [])
    by_id: dict[str | None, list[Block]] = defaultdict(list)
    for block in blocks:
        by_id[block.sent_id].append(block)
    for key in keys:
        if len(by_id[key]) > 1:
            first, second = by_id[key][:2]
            raise InputError(
                f"{second.path}, line {second.line}: the sent_id {key!r} is also that of line {first.line}, "
                f"and {scores} is in another order, so its scores cannot be matched"
            )
    times = Counter(keys)
    warnings = []
    spare = [block for block in blocks if block.sent_id not in times]
    if spare:
        warnings.append(
            f"{len(spare):,} gold sentences have no scores and are left out, such as {spare[0].sent_id!r}"
        )
    repeated = [key for key, count in times.items() if count > 1]
    if repeated:
        warnings.append(
            f"{len(repeated):,} gold sentences have scores more than once, such as {repeated[0]!r}"
        )
    return Match([by_id[key][0] for key in keys], False, warnings)


def _numbering(ids: Sequence[str | None]) -> list[int] | None:
    """If ids such as s0, s1, s2 number the sentences in some order, each one's place in it."""
    found = [re.fullmatch(r"(\D*)([0-9]{1,12})", name or "") for name in ids]
    if len({match and match[1] for match in found}) != 1 or not found[0]:
        return None
    numbers = [int(match[2]) for match in found if match]
    first = min(numbers)
    is_whole = first <= 1 and sorted(numbers) == list(range(first, first + len(numbers)))
    return [number - first for number in numbers] if is_whole else None
