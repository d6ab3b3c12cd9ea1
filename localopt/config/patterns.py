"""Functions that expand a path with placeholders, such as "ckpt/epoch{epoch}.npz", into its files.

Each matching file or folder is processed separately, and its results are tagged with the placeholders'
values, such as epoch=3. This module only produces the settings that a user would otherwise write by hand.
"""

import contextlib
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from localopt.config.settings import PATH_KEYS
from localopt.errors import InputError
from localopt.files.inputs import (
    entries_matching,
    glob_matches,
    literal_start,
    locate,
    natural_order,
    reading,
)
from localopt.wording import listing, setting_text

_NAME = re.compile(r"\{([^{}/]+)\}")
_WHOLE_NUMBER = re.compile(r"-?[0-9]+")
_DECIMAL_NUMBER = re.compile(r"-?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?")
_WILDCARDS = {"*": ".*", "?": "."}

Label = str | int | float


class _Pattern(NamedTuple):
    """A path with names in braces, such as "ckpt/epoch{epoch}.npz", split up for matching against files."""

    start: Path
    """The leading part of a path pattern that exists on disk as written: "ckpt" in "ckpt/{epoch}.npz".

    Any braces in this part are ordinary characters, and not placeholders.
    """
    rest: str
    """The trailing part of a path pattern, with the placeholders: "{epoch}.npz" in "ckpt/{epoch}.npz"."""
    function: str
    """The suffix that names a Python function, such as ":score" in "model{seed}.py:score".

    Only the config's `tree_scorer` setting has such a suffix. For other settings this is empty.
    """

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys(_NAME.findall(self.rest)))

    def filled(self, texts: Mapping[str, str]) -> str:
        """Return the pattern's path with each name in braces replaced by its entry in `texts`."""
        return str(self.start / _NAME.sub(lambda name: texts[name[1]], self.rest))


class _Match(NamedTuple):
    """A file or folder that matches a path pattern such as "epoch{epoch}.npz"."""

    path: Path
    """The path of the matching file or folder, as it would be written in the config."""
    texts: dict[str, str]
    """The text that each name in the pattern's braces has matched, such as {"epoch": "03"}."""


def settings_of_matches(dataset: Mapping[str, Any], folder: Path) -> list[dict[str, Any]]:
    """Return a dict of settings for each file or folder that matches a dataset's path pattern.

    Args:
        dataset: The dataset's table in the config. Its "path" may have placeholders, as in
            "epoch{epoch}.npz".
        folder: The folder at which the config's relative paths start.

    Returns:
        Dicts such as {"path": "epoch3.npz", "labels.epoch": 3}, with the filled-in paths and the value of
        each placeholder. If the dataset has no placeholders, the result is one empty dict.
    """
    paths = _paths_of(dataset)
    patterns = {key: pattern for key, path in paths.items() if (pattern := _as_pattern(key, path, folder))}
    if not patterns:
        return [{}]
    _check_names(paths, patterns)
    matches = _matches(patterns["path"], folder)
    if paths["path"].endswith("/"):
        matches = [match for match in matches if locate(folder, str(match.path)).is_dir()]
    others = {key: patterns.get(key) or path for key, path in paths.items() if key != "path"}
    matches = _without_companions(matches, others, folder)
    if not matches:
        raise InputError(f"path: no file or folder matches {locate(folder, paths['path'])}")

    trials = []
    for match, labels in _labelled(_chosen(matches, dataset.get("labels", {}))):
        settings: dict[str, Any] = {"path": str(match.path)}
        for key, pattern in patterns.items():
            if key != "path":
                _check_companion(key, pattern.filled(match.texts), match, folder)
                settings[key] = pattern.filled(match.texts) + pattern.function
        trials.append(settings | {f"labels.{name}": value for name, value in labels.items()})
    return trials


def _paths_of(dataset: Mapping[str, Any]) -> dict[str, str]:
    """Return the entries of a dataset's config table that are paths, such as {"gold": "dev.conllu"}.

    The entries of its subtable `arrays` get keys like "arrays.NAME". `relation_names` may be a path or a list
    of names, and is included only if it is a path.
    """
    own = {key: dataset[key] for key in PATH_KEYS if isinstance(dataset.get(key), str)}
    return own | {f"arrays.{name}": path for name, path in dataset.get("arrays", {}).items()}


def _file_and_function(key: str, path: str) -> tuple[str, str]:
    """Split a setting such as "model.py:score" into ("model.py", ":score").

    Only the config key "tree_scorer" names a function in this way. For any other `key`, return (path, "").
    """
    end = path.rindex(":") if key == "tree_scorer" else len(path)
    return path[:end], path[end:]


def _as_pattern(key: str, setting: str, folder: Path) -> _Pattern | None:
    """Parse `setting` as a path with placeholders, such as "epoch{epoch}.npz", or return None if it has none.

    Braces are not placeholders if the path, just as it is written, leads to existing files.
    """
    path, function = _file_and_function(key, setting)
    if not _NAME.search(path) or _files_at(path, folder):
        return None
    start = literal_start(folder, path)
    pattern = _Pattern(Path(*start), "/".join(Path(path).parts[len(start) :]), function)
    return pattern if pattern.names else None


def _files_at(path: str, folder: Path) -> list[Path]:
    """Return the file or folder at a path, or else the files that it matches as a glob, which may be none."""
    place = locate(folder, path)
    with reading(place):
        return [place] if place.exists() else glob_matches(folder, path)


def _check_names(paths: Mapping[str, str], patterns: Mapping[str, _Pattern]) -> None:
    """Raise InputError if a placeholder, such as {epoch}, in one of a dataset's paths is invalid.

    Its name must be a Python identifier, and must also appear in the dataset's main path, `paths["path"]`.
    `patterns` has the parsed form of the paths that have placeholders.
    """
    known = patterns["path"].names if "path" in patterns else []
    for key, pattern in patterns.items():
        for name in pattern.names:
            if not name.isidentifier():
                raise InputError(
                    f"{key}: there is no file {paths[key]}, and it is no pattern either, since {{{name}}} is "
                    "not a plain name such as {epoch}"
                )
            if name not in known:
                lack = (
                    f"`path`, which is {paths['path']}, lacks" if "path" in paths else "needs a `path` with"
                )
                raise InputError(f"{key}: {paths[key]} has the name {{{name}}}, but {lack} that name")


def _matches(pattern: _Pattern, folder: Path) -> list[_Match]:
    """Return the files and folders that match a pattern such as "s{seed}.npz", with s2 sorted before s10."""
    matches = [_Match(pattern.start, {})]
    for part in pattern.rest.split("/"):
        matches = [below for match in matches for below in _matches_below(match, part, folder)]
    return sorted({match.path: match for match in matches}.values(), key=lambda m: natural_order(m.path))


def _matches_below(parent: _Match, part: str, folder: Path) -> Iterator[_Match]:
    """Yield the entries of the folder `parent` that match `part`, the next component of a path pattern."""
    place = locate(folder, str(parent.path))
    with reading(place):
        if not _NAME.search(part):
            for entry in entries_matching(place, part):
                yield _Match(parent.path / entry.relative_to(place), parent.texts)
            return
        names = os.listdir(place) if place.is_dir() else []
    expression = _expression(part, parent.texts)
    for name in names:
        is_hidden = name.startswith(".") and not part.startswith(".")
        if not is_hidden and (found := expression.fullmatch(name)):
            yield _Match(parent.path / name, parent.texts | found.groupdict())


def _expression(part: str, texts: Mapping[str, str]) -> re.Pattern[str]:
    """Turn one component of a path pattern, such as "epoch{epoch}.npz", into a regular expression.

    Each new placeholder becomes a named group. A repeated placeholder must match the same text as before.
    `texts` has the text that each placeholder matched in earlier components of the path.
    """
    pieces, seen = [], set()
    for index, piece in enumerate(_NAME.split(part)):
        is_a_name = index % 2 == 1
        if not is_a_name:
            pieces += [_WILDCARDS.get(letter, re.escape(letter)) for letter in piece]
        elif piece in texts:
            pieces.append(re.escape(texts[piece]))
        else:
            pieces.append(f"(?P={piece})" if piece in seen else f"(?P<{piece}>.+)")
            seen.add(piece)
    return re.compile("".join(pieces), re.DOTALL)


def _without_companions(
    matches: Sequence[_Match], others: Mapping[str, _Pattern | str], folder: Path
) -> list[_Match]:
    """Drop the matches of a path pattern that are really auxiliary files of another match.

    For example, a dataset may have its arc scores in "{name}.npz" and its relation scores in
    "{name}.rel.npz". The first pattern matches both a.npz and a.rel.npz, so a.rel.npz is dropped. `others`
    has the paths or patterns of the auxiliary files, by their config keys.
    """
    named = set()
    for match in matches:
        own = os.path.normpath(locate(folder, str(match.path)))
        for key, other in others.items():
            path = _file_and_function(key, other)[0] if isinstance(other, str) else other.filled(match.texts)
            named |= {os.path.normpath(file) for file in _files_at(path, folder)} - {own}
    return [match for match in matches if os.path.normpath(locate(folder, str(match.path))) not in named]


def _chosen(matches: Sequence[_Match], stated: Mapping[str, Any]) -> Sequence[_Match]:
    """Return the matches of a path pattern whose placeholders have the values given in `stated`.

    For example, {"epoch": 3} keeps only the files in which {epoch} is 3. Raise InputError if none is left.
    """
    for name in (name for name in matches[0].texts if name in stated):
        agreeing = [match for match in matches if _is_written(stated[name], match.texts[name])]
        if not agreeing:
            known = list(dict.fromkeys(match.texts[name] for match in matches))
            raise InputError(
                f"labels.{name}: no match of `path` has the value {setting_text(stated[name])}. The matches, "
                f"such as {matches[0].path}, have {listing(known, most=10)}"
            )
        matches = agreeing
    return matches


def _is_written(label: Any, text: str) -> bool:
    """Return whether `text`, a piece of a file name, spells the value `label`, as "03" spells 3."""
    return setting_text(label) == text or _as_labels([text]) == [label]


def _labelled(matches: Sequence[_Match]) -> list[tuple[_Match, dict[str, Label]]]:
    """Pair each match of a path pattern with its placeholders' values, such as {"epoch": 3}.

    The pairs are sorted by those values.
    """
    names = list(matches[0].texts)
    columns = [_as_labels([match.texts[name] for match in matches]) for name in names]
    rows = (dict(zip(names, values, strict=True)) for values in zip(*columns, strict=True))
    labelled = list(zip(matches, rows, strict=True))
    _refuse_equal_labels(labelled)
    return sorted(labelled, key=lambda item: [_sort_key(value) for value in item[1].values()])


def _as_labels(texts: Sequence[str]) -> Sequence[Label]:
    """Convert pieces of file names to numbers, such as ["03", "10"] to [3, 10].

    If any piece is not a number, or is too large for a 64-bit integer column, return `texts` unchanged.
    """
    with contextlib.suppress(ValueError):
        return [_as_number(text) for text in texts]
    return texts


def _as_number(text: str) -> int | float:
    """Parse a decimal number whose absolute value is below 2**63, or raise ValueError.

    This is stricter than `float`, which also accepts "nan" and "1_000".
    """
    if not _DECIMAL_NUMBER.fullmatch(text) or not abs(float(text)) < 2**63:
        raise ValueError(text)
    return int(text) if _WHOLE_NUMBER.fullmatch(text) else float(text)


def _sort_key(label: Label) -> Any:
    return natural_order(label) if isinstance(label, str) else label


def _refuse_equal_labels(labelled: Sequence[tuple[_Match, dict[str, Label]]]) -> None:
    """Raise InputError if two matches of a path pattern have the same values for all placeholders.

    For example, e3.npz and e03.npz both give epoch=3 under "e{epoch}.npz", so their results could not be told
    apart.
    """
    first_with: dict[tuple[Label, ...], _Match] = {}
    for match, labels in labelled:
        first = first_with.setdefault(tuple(labels.values()), match)
        if first is not match:
            values = ", ".join(f"{name}={setting_text(value)}" for name, value in labels.items())
            advice = (
                "Add a name to the pattern that tells them apart. If they are parts of one trial, end the "
                "pattern at their folder"
                if first.texts == match.texts
                else "Their names write the same number in two ways, so rename one of them"
            )
            raise InputError(f"path: {first.path} and {match.path} have the same labels, {values}. {advice}")


def _check_companion(key: str, path: str, match: _Match, folder: Path) -> None:
    """Raise InputError if there is no file at `path`, an auxiliary file that the input `match` needs.

    `key` is the config setting that names the auxiliary file, such as "gold" for the gold trees.
    """
    if not _files_at(path, folder):
        raise InputError(f"{key}: {locate(folder, path)} is missing, and the match {match.path} needs it")
