"""The commands that count a score file, and show one sentence."""

import sys
from pathlib import Path
from typing import Any

import click

from localopt.cli.common import FAILED, file_options
from localopt.wording import printable


@click.command()
@click.argument("file")
@click.option("--format", "form", type=click.Choice(["table", "csv", "json"]), default="table")
@file_options
def count(file: str, form: str, **settings: Any) -> None:
    """Count one score file, with no config and no cluster."""
    from localopt.api.files import count_file
    from localopt.report.exports import as_csv, as_json
    from localopt.report.terminal import show
    from localopt.report.text_tables import sentences_table

    sentences = count_file(file, **settings)
    if form == "table":
        show(sentences_table(sentences))
    else:
        click.echo((as_csv if form == "csv" else as_json)(sentences), nl=False)
    sys.exit(FAILED if (sentences.status == "failed").any() else 0)


@click.command("show")
@click.argument("source")
@click.argument("sentence_id")
@click.option("--trial", metavar="NAME", help="Which trial of a run, if several hold the sentence.")
@click.option("--top", type=click.IntRange(min=1), default=10, metavar="K", help="How many optima to list.")
@click.option("--format", "form", type=click.Choice(["table", "json", "conllu", "html"]), default="table")
@file_options
def show_sentence(
    source: str, sentence_id: str, trial: str | None, top: int, form: str, **settings: Any
) -> None:
    """Show one sentence's optima, and where they disagree.

    SOURCE is a run folder, or a score file, to which the options from --layout on apply.
    """
    from localopt.api.files import landscape_in_file
    from localopt.api.runs import load_run
    from localopt.report.terminal import show
    from localopt.store.manifest import MANIFEST

    is_run = (Path(source).expanduser() / MANIFEST).exists()
    stray = [name for name, value in (settings if is_run else {"trial": trial}).items() if value]
    if stray:
        raise click.UsageError(
            f"--{stray[0].replace('_', '-')} does not apply to a {'run folder' if is_run else 'score file'}"
        )
    view = (
        load_run(source).landscape(sentence_id, trial, top)
        if is_run
        else landscape_in_file(source, sentence_id, top, **settings)
    )
    if form != "table":
        click.echo(printable(getattr(view, f"to_{form}")()).encode(), nl=False)
        return
    show(
        "\n".join([view.sentence.annotated.text, *view.lines()] if view.sentence.annotated else view.lines())
    )
    for title, table in view.tables().items():
        show(f"\n{title}")
        show(table)
