"""The commands `count`, `decode` and `show`, which count local optima, write parses, and show a sentence."""

import sys
from pathlib import Path
from typing import Any

import click

from localopt.cli.common import (
    FAILED,
    WholeNumber,
    counting_options,
    extra_array_options,
    file_options,
    inputs_option,
    refuse_stray,
    seed_option,
    width_option,
)
from localopt.wording import printable


@click.command()
@click.argument("file")
@click.option("--format", "form", type=click.Choice(["table", "csv", "json"]), default="table")
@click.option("--all", "shows_all", is_flag=True, help="Print every sentence, and not just a screenful.")
@counting_options
@file_options
@extra_array_options
@seed_option
def count(file: str, form: str, shows_all: bool, **settings: Any) -> None:
    """Count the local optima of each sentence in a score file, with no config and no cluster."""
    from localopt.api.files import count_file
    from localopt.report.exports import as_csv, as_json
    from localopt.report.file_tables import screenful, sentences_table
    from localopt.report.overview import facts, overview_table
    from localopt.report.results import Results
    from localopt.report.terminal import show

    tables = count_file(file, **settings)
    sentences = tables.frame("sentences")
    if form == "table":
        results = Results(tables)
        show(overview_table(results))
        show(" ".join(facts(results)))
        show(sentences_table(sentences) if shows_all else screenful(sentences))
    else:
        click.echo((as_csv if form == "csv" else as_json)(sentences), nl=False)
    sys.exit(FAILED if (sentences.status == "failed").any() else 0)


@click.command()
@click.argument("source")
@click.option("--trial", metavar="NAME", help="The trial to decode, if the run has several.")
@click.option("--out", default="-", metavar="FILE", help="The file to write.  [default: standard output]")
@inputs_option
@file_options
@extra_array_options
@seed_option
def decode(source: str, trial: str | None, out: str, inputs: tuple[Path, ...], **settings: Any) -> None:
    """Write the best tree of every sentence as CoNLL-U.

    SOURCE is a run folder or a score file.

    Options that say how to read scores or find trees, such as --layout, --gold and --single-root, apply only
    to a score file, since a run keeps the settings that it was made with.
    """
    from localopt.api.files import is_run_folder, parses_in_file
    from localopt.api.runs import Run, parses_in_run, write_parses
    from localopt.store.outputs import check_is_no_folder

    check_is_no_folder(out)
    if is_run_folder(source):
        refuse_stray(settings, "run folder")
        run = Run(source, inputs=inputs)
        parses = parses_in_run(run, trial)
    else:
        refuse_stray(["trial", "inputs"], "score file")
        run, parses = None, parses_in_file(source, **settings)
    write_parses(parses, out, run)
    click.echo(parses.summary(), err=True)


@click.command("show")
@click.argument("source")
@click.argument("sentence_id", metavar="[ID]", required=False)
@click.option(
    "--hardest",
    is_flag=True,
    help="Instead of giving an ID, show the sentence where climbs fail most often, or else the one with the "
    "most optima.",
)
@click.option(
    "--max-words",
    type=WholeNumber(1),
    metavar="N",
    help="With --hardest, consider only sentences of at most N words.",
)
@click.option(
    "--trial",
    "trials",
    multiple=True,
    metavar="NAME",
    help="The run's trial to show. Give this option twice to compare two trials.",
)
@click.option(
    "--top", type=WholeNumber(1), default=10, metavar="K", help="How many of the best optima to list."
)
@click.option(
    "--format",
    "form",
    type=click.Choice(["table", "json", "conllu", "html"]),
    help="The format in which to print the sentence.",
)
@click.option(
    "--out",
    default="-",
    metavar="FILE",
    help="Write to this file, whose suffix sets the format: .html, .json, .conllu, .svg, .pdf, .png or .tex.",
)
@width_option
@inputs_option
@file_options
@click.option(
    "--restarts",
    type=WholeNumber(0),
    metavar="N",
    help="Hill-climb from N random trees in each sentence, as `count` does.",
)
@extra_array_options
@seed_option
def show_sentence(
    source: str,
    sentence_id: str | None,
    hardest: bool,
    max_words: int | None,
    trials: tuple[str, ...],
    top: int,
    form: str | None,
    out: str,
    width: str | None,
    inputs: tuple[Path, ...],
    **settings: Any,
) -> None:
    """Show one sentence's local optima, and the words on whose heads they disagree.

    SOURCE is a run folder or a score file. ID is a sentence's id, or any part of it that no other sentence's
    id contains.

    Options that say how to read scores or find trees, such as --layout, --gold and --single-root, apply only
    to a score file, since a run keeps the settings that it was made with.
    """
    from localopt.api.files import is_run_folder, landscape_in_file
    from localopt.api.runs import Run, view_in_run
    from localopt.report.terminal import show, show_explained
    from localopt.store.outputs import STANDARD_OUTPUT, write_outputs

    _check_choice(sentence_id, hardest, max_words, trials)
    if out != STANDARD_OUTPUT:
        _check_format(out, form)
    if is_run_folder(source):
        refuse_stray(settings, "run folder")
        view = view_in_run(Run(source, inputs=inputs), sentence_id, trials, max_words, top)
    else:
        refuse_stray(["trials", "inputs"], "score file")
        view = landscape_in_file(source, sentence_id, max_words, top, **settings)
    if form not in (None, "table"):
        write_outputs({out: printable(getattr(view, f"to_{form}")())}, view.inputs)
    elif out != STANDARD_OUTPUT:
        view.save(out, width)
        show(f"{view.title} is in {out}")
    else:
        heading = f"{view.title}: {view.text}" if view.text else view.title
        show_explained([heading, *view.lines()], view.tables())


def _check_format(out: str, form: str | None) -> None:
    """Raise an error unless it is clear in which format to write the file `out`.

    Normally the file's suffix, such as .html, sets the format. `form`, the value of --format, may set it only
    if the name has no suffix, as with a pipe.
    """
    from localopt.report.sentence.saving import checked_suffix

    if form is None:
        checked_suffix(out)
    elif form == "table" or Path(out).suffix:
        raise click.UsageError("--out takes the format from the file's suffix, so leave --format out")


def _check_choice(
    sentence_id: str | None, hardest: bool, max_words: int | None, trials: tuple[str, ...]
) -> None:
    """Raise a usage error if the arguments of `localopt show` do not say clearly what to show.

    Exactly one of `sentence_id` and `hardest` must be given, and `max_words` needs `hardest`. `trials` may
    hold at most two names.
    """
    if hardest == (sentence_id is not None):
        raise click.UsageError("give either a sentence's ID or --hardest")
    if max_words and not hardest:
        raise click.UsageError("--max-words goes with --hardest")
    if len(trials) > 2:
        raise click.UsageError("give --trial once, or twice to compare two trials")
