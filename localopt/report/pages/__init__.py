"""The Jinja templates of the HTML pages. Each page is one file that opens offline, with all text escaped."""

import functools
from typing import TYPE_CHECKING, Any

from localopt.report.text_tables import lines_of
from localopt.wording import printable

if TYPE_CHECKING:
    import jinja2


@functools.cache
def _environment() -> "jinja2.Environment":
    import jinja2  # Commands that only print to a terminal need not wait for it.

    loader = jinja2.PackageLoader(__name__, ".")
    return jinja2.Environment(
        loader=loader, autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )


def render(name: str, **values: Any) -> str:
    """Fill the template `name`, such as "report.html", with these values, and return its text."""
    return printable(_environment().get_template(f"{name}.jinja").render(**values, lines_of=lines_of))
