"""A job's time limit, in every form that its queue accepts."""

import math
import re

_IN_DIRECTIVES = {
    "slurm": r"(?:^|\s)(?:--time[=\s]+|-t\s*)(\S+)",
    "pbs": r"\bwalltime=([\d:.]+)",
    "sge": r"\bh_rt=([\d:]+)",
    "lsf": r"(?:^|\s)-W\s*[\"']?(\d\S*)",
}
_DAY, _HOUR, _MINUTE, _SECOND = 86_400, 3600, 60, 1
_CLOCK = (_HOUR, _MINUTE, _SECOND)
_UNITS = {
    "slurm": {1: (_MINUTE,), 2: (_MINUTE, _SECOND), 3: _CLOCK},
    "pbs": {1: (_SECOND,), 2: (_MINUTE, _SECOND), 3: _CLOCK, 4: (_DAY, *_CLOCK)},
    "sge": {1: (_SECOND,), 3: _CLOCK},
    "lsf": {1: (_MINUTE,), 2: (_HOUR, _MINUTE), 3: _CLOCK},
}
"""For each queue, what the fields between colons mean, by their number."""


def walltime_in(kind: str, directives: list[str]) -> str | None:
    """The limit that some directives ask for. If several do, the last one counts, as it does in the queue."""
    found = [text for directive in directives for text in re.findall(_IN_DIRECTIVES[kind], directive)]
    return found[-1].strip("'\"") if found else None


def walltime_seconds(kind: str, text: str) -> int | None:
    """None for no limit, and for a form that the queue does not have."""
    text = text.partition("/")[0]  # LSF may name a host after a slash.
    match = re.fullmatch(r"(?:(\d+)-)?([\d:]+)(?:\.\d+)?", text.strip())
    if not match:
        return None
    days, fields = match[1], match[2].split(":")
    # After SLURM's days, the first field is always the hours.
    units = _CLOCK[: len(fields)] if days else _UNITS[kind].get(len(fields), ())
    if len(units) != len(fields):
        return None
    seconds = int(days or 0) * _DAY + sum(
        int(field or 0) * unit for field, unit in zip(fields, units, strict=True)
    )
    return seconds or None


def for_lsf(seconds: int) -> str:
    """LSF has no seconds, so the limit is rounded up to a minute."""
    hours, minutes = divmod(math.ceil(seconds / _MINUTE), 60)
    return f"{hours:02}:{minutes:02}"
