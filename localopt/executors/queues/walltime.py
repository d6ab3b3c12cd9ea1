"""Reads a job's time limit, or walltime, in every notation that its batch queue accepts."""

import math
import re

_IN_DIRECTIVES = {
    "slurm": r"(?:^|\s)(?:--time[=\s]+|-t\s*)(\S+)",
    "pbs": r"\bwalltime=([\d:.]+)",
    "sge": r"\bh_rt=([\d:]+)",
    "lsf": r"(?:^|\s)-W\s*[\"']?(\d\S*)",
}
"""For each kind of queue, a pattern that captures the time limit in a job script's directives."""
_DAY, _HOUR, _MINUTE, _SECOND = 86_400, 3600, 60, 1
_CLOCK = (_HOUR, _MINUTE, _SECOND)
_UNITS = {
    "slurm": {1: (_MINUTE,), 2: (_MINUTE, _SECOND), 3: _CLOCK},
    "pbs": {1: (_SECOND,), 2: (_MINUTE, _SECOND), 3: _CLOCK, 4: (_DAY, *_CLOCK)},
    "sge": {1: (_SECOND,), 3: _CLOCK},
    "lsf": {1: (_MINUTE,), 2: (_HOUR, _MINUTE), 3: _CLOCK},
}
"""The unit, in seconds, of each colon-separated field of a time limit, by queue and by number of fields.

For example, "10:30" has two fields, which SLURM reads as minutes and seconds, and LSF as hours and minutes.
"""


def walltime_in(kind: str, directives: list[str]) -> str | None:
    """Return the time limit that a job script's directives ask for, as written, or None if they state none.

    If several directives state a limit, the last one counts, as it does in the queue.
    """
    found = [text for directive in directives for text in re.findall(_IN_DIRECTIVES[kind], directive)]
    return found[-1].strip("'\"") if found else None


def walltime_seconds(kind: str, text: str) -> int | None:
    """Convert a time limit from the notation of the queue `kind` to seconds.

    Return None if the text means that there is no limit, or if that queue has no such notation.
    """
    text = text.partition("/")[0]  # LSF may name a host after a slash.
    match = re.fullmatch(r"(?:(\d+)-)?([\d:]+)(?:\.\d+)?", text.strip())
    if not match:
        return None
    days, fields = match[1], match[2].split(":")
    # In SLURM's notation DAYS-..., the first field after the days is always the hours.
    units = _CLOCK[: len(fields)] if days else _UNITS[kind].get(len(fields), ())
    if len(units) != len(fields):
        return None
    seconds = int(days or 0) * _DAY + sum(
        int(field or 0) * unit for field, unit in zip(fields, units, strict=True)
    )
    return seconds or None


def for_lsf(seconds: int) -> str:
    """Write a time limit as HH:MM for LSF, rounding up to a whole minute since LSF takes no seconds."""
    hours, minutes = divmod(math.ceil(seconds / _MINUTE), 60)
    return f"{hours:02}:{minutes:02}"
