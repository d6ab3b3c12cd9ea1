"""The templates of the pages. Each page is one file that opens offline, and all text in it is escaped."""

import functools
from typing import Any

import jinja2

from localopt.report.text_tables import lines_of
from localopt.wording import printable


@functools.cache
def _environment() -> jinja2.Environment:
    loader = jinja2.PackageLoader(__name__, ".")
    return jinja2.Environment(
        loader=loader, autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )


def render(name: str, **values: Any) -> str:
    return printable(_environment().get_template(f"{name}.jinja").render(**values, lines_of=lines_of))
