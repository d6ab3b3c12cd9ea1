"""Print docs/reference.md, which is made from the docstrings of localopt's public names."""

import inspect
import re
import textwrap

import localopt

_INTRODUCTION = """# Python reference

`make reference` writes this page from the docstrings. No function modifies the scores that it is given.
A tree is an integer array of shape (n + 1,): -1, and then each word's head.
"""
_METHODS = {
    "Run": ["table", "scores", "landscape", "write_conllu"],
    "Landscape": ["save", "to_html", "to_conllu", "to_json"],
}
"""The methods that get an entry of their own in the reference, by the name of their class."""


def signature(name: str, thing: object) -> str:
    """Return the signature of a function or class as text, without type annotations and without `self`."""
    parameters = inspect.signature(thing).parameters.values()
    plain = [
        parameter.replace(annotation=parameter.empty) for parameter in parameters if parameter.name != "self"
    ]
    return f"{name}{inspect.Signature(plain)}"


def as_markdown(docstring: str) -> str:
    """Convert a docstring with sections such as `Args:` to Markdown.

    The entries of `Args:`, `Raises:` and `Attributes:` become lists. The text under `Returns:` and `Yields:`
    stays as paragraphs.
    """
    parts = re.split(r"(?m)^(Args|Returns|Yields|Raises|Attributes):\n", docstring)
    text = parts[0]
    for title, section in zip(parts[1::2], parts[2::2], strict=True):
        body = textwrap.dedent(section)
        if title not in ("Returns", "Yields"):
            body = re.sub(r"\n +", " ", body)
            body = re.sub(r"(?m)^([\w, ]+): ", lambda entry: f"- `{entry[1].replace(', ', '`, `')}`: ", body)
        text += f"**{title}**\n\n{body}"
    return text


def entry(name: str, thing: object, level: int) -> str:
    """Return the Markdown section for one public name, under a heading of the given level."""
    is_called = inspect.isfunction(thing) or name in ("SecondOrder", "TreeScorer")
    call = f"`{signature(name, thing)}`\n\n" if is_called else ""
    return f"{'#' * level} {name}\n\n{call}{as_markdown(inspect.getdoc(thing))}\n"


def reference() -> str:
    """Return the whole reference page as Markdown, with the functions first and then the classes."""
    entries = [_INTRODUCTION]
    for name in sorted(set(localopt.__all__) - {"__version__"}, key=lambda name: (name[0].isupper(), name)):
        thing = getattr(localopt, name)
        entries.append(entry(name, thing, level=2))
        for method in _METHODS.get(name, ()):
            entries.append(entry(f"{name}.{method}", getattr(thing, method), level=3))
    return "\n".join(entries)


if __name__ == "__main__":
    print(reference(), end="")
