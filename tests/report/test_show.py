"""Finding one sentence, reading about it, and printing it."""

import json
import re
import shutil
import subprocess
from xml.etree import ElementTree

import conllu as conllu_library
import numpy as np
import pytest
from rich.cells import cell_len

import localopt
from tests import oracle
from tests.helpers import cli, conllu, noise, write_scores

WORDS = ["<script>", "50%&_", r"$\frac$", "ș—“ę”", "文", "{[#"]


def view_of(n_words):
    words = [f"{WORDS[place % 6]}{place}" for place in range(n_words)]
    scores = oracle.random_scores(n_words, seed=1)
    scores[np.arange(6, n_words), np.arange(7, n_words + 1)] += 9  # Only the first words are in dispute.
    return localopt.landscape(scores, words, range(n_words), samples=50, restarts=50)


@pytest.fixture
def folder(tmp_path, run_here):
    """A run of two trials on five sentences, and of one trial on others."""
    lengths = [4, 9, 12, 6, 25]
    names = ["news-alpha", "news-beta", "blog-gamma", "blog-delta", "long"]
    write_scores(tmp_path / "x.npz", lengths)
    (tmp_path / "g.conllu").write_text(conllu(*zip(names, map(range, lengths), strict=True)))
    file = {"kind": "scores", "path": "x.npz", "gold": "g.conllu"}
    datasets = {"plain": file, "biased": file | {"root_bias": -9.0}, "noise": noise()}
    return run_here(datasets=datasets, count={"max_states": 500, "precision": 0.2}).folder


def shown(*arguments):
    result = cli("show", *arguments)
    assert result.exit_code == 0, result.stderr
    return " ".join(result.stdout.split())


def test_a_sentence_is_found_as_the_hardest_or_by_part_of_its_id(folder):
    assert shown(folder, "--hardest").startswith("Sentence long, in biased")
    assert shown(folder, "--hardest", "--max-words", 10).startswith("Sentence news-beta, in biased")
    assert shown(folder, "gam", "--trial", "plain").startswith("Sentence blog-gamma, in plain")
    file = folder.parent / "x.npz"
    assert shown(file, "--hardest", "--max-words", 4).startswith("Sentence s0 ")
    for arguments, message in {
        ("news",): "2 ids contain 'news': 'news-alpha' and 'news-beta'",
        ("blog-gama",): "The nearest ids are 'blog-gamma'",
        ("long",): "with --trial: plain; biased\n",
        ("long", "--trial", "noise"): "These trials hold it: plain; biased",
        ("--hardest", "--max-words", 2): "The shortest has 3",
        (): "give either a sentence's ID or --hardest",
    }.items():
        result = cli("show", folder, *arguments)
        assert result.exit_code == 2
        assert message in result.stderr


def test_it_leads_with_plain_sentences_and_fits_80_columns(folder):
    printed = cli("show", folder, "long", "--trial", "biased").stdout
    assert max(map(cell_len, printed.splitlines())) <= 80
    order = ["local optima", "Search", "favourite head", "gold tree", "Disputed words.", "The best optima."]
    places = [" ".join(printed.split()).index(phrase) for phrase in order]
    assert places == sorted(places)
    assert "entry word" not in printed.lower()
    view = localopt.load_run(folder).landscape("long", "biased")
    for table in view.tables().values():
        assert all(f"“{header}”" in table.note for header in table.headers[1:])
    disputed = view.tables()["Disputed words"]
    assert (
        sum("✗" in row[2] for row in disputed.rows)
        == (view.disputed.best_head != view.disputed.gold_head).sum()
    )
    assert all(re.fullmatch(r"w(\d+) \(\1\)|root", row[1]) for row in disputed.rows)


def test_two_trials_stand_side_by_side(folder, tmp_path):
    arguments = folder, "beta", "--trial", "plain", "--trial", "biased"
    a, b = (localopt.load_run(folder).landscape("news-beta", trial) for trial in ("plain", "biased"))
    printed = shown(*arguments)
    assert f"B is biased. 9 words: {b.count.exact} local optima" in printed
    assert "Head in A" in printed
    assert [own["count"]["optima"] for own in json.loads(shown(*arguments, "--format", "json"))] == [
        a.count.value,
        b.count.value,
    ]
    shown(*arguments, "--out", tmp_path / "both.svg")
    assert "A: plain" in (tmp_path / "both.svg").read_text()
    assert "B: biased" in (tmp_path / "both.svg").read_text()


@pytest.mark.parametrize(
    ("n_words", "width", "points"), [(6, "page", 454), (25, "column", 219), (120, "column", 219)]
)
def test_a_drawing_has_the_format_of_its_suffix_and_fits_its_width(tmp_path, n_words, width, points):
    view = view_of(n_words)
    for suffix in ("svg", "pdf", "png", "tex"):
        view.save(tmp_path / f"x.{suffix}", width)
    svg, pdf = ElementTree.parse(tmp_path / "x.svg").getroot(), (tmp_path / "x.pdf").read_bytes()
    texts = [text.text for text in svg.iterfind("{*}text")]
    assert float(svg.get("width").removesuffix("pt")) <= points
    assert float(svg.get("height").removesuffix("pt")) < 540
    assert any(text.startswith("<script>") for text in texts)
    assert any("where the optima" in text for text in texts) == (n_words == 120)
    assert pdf.startswith(b"%PDF")
    assert b"Type3" not in pdf
    assert (tmp_path / "x.png").read_bytes().startswith(b"\x89PNG")
    assert r"\begin{dependency}" in (tmp_path / "x.tex").read_text()


def has_tikz_dependency():
    command = ["kpsewhich", "tikz-dependency.sty", "environ.sty"]
    return shutil.which(command[0]) and subprocess.run(command, capture_output=True).returncode == 0


@pytest.mark.processes
@pytest.mark.skipif(not has_tikz_dependency(), reason="pdflatex with tikz-dependency is not installed")
def test_the_tikz_drawing_compiles_within_its_column(tmp_path):
    view_of(25).save(tmp_path / "x.tex", "column")
    (tmp_path / "paper.tex").write_text(
        r"\documentclass{article}\usepackage{tikz-dependency}\textwidth=7.7cm\begin{document}\input{x}\end{document}"
    )
    done = subprocess.run(["pdflatex", "-halt-on-error", "paper.tex"], cwd=tmp_path, capture_output=True)
    assert done.returncode == 0, done.stdout
    assert b"Overfull" not in done.stdout, done.stdout


def test_an_unknown_suffix_is_refused(tmp_path, folder):
    with pytest.raises(localopt.InputError, match=r"x\.docx: the suffix '\.docx' names no format"):
        view_of(3).save(tmp_path / "x.docx")
    assert cli("show", folder, "--hardest", "--out", tmp_path / "x").exit_code == 2
    assert not list(tmp_path.glob("x.docx"))


def test_conllu_copies_no_gold_relation_and_has_unique_ids(tmp_path):
    rows = [
        f"{n}\tw{n}\tl\tNOUN\tY\tA=B\t{n - 1}\t{'nmod' if n > 1 else 'root'}\t{n - 1}:x\tC=D"
        for n in range(1, 6)
    ]
    lines = ["# sent_id = s 1", "1-2\tcannot" + "\t_" * 8, *rows, "5.1\te" + "\t_" * 8, ""]
    (tmp_path / "g.conllu").write_text("\n".join(lines))
    scores = write_scores(tmp_path / "x.npz", [5])["s0"]
    printed = cli(
        "show",
        tmp_path / "x.npz",
        "s",
        "--gold",
        tmp_path / "g.conllu",
        "--single-root",
        "--format",
        "conllu",
    )
    trees = conllu_library.parse(printed.stdout)
    assert [tree.metadata["sent_id"] for tree in trees[:2]] == ["s_1", "s_1-optimum2"]
    for tree, heads in zip(trees, localopt.best_optima(scores, single_root=True), strict=False):
        assert tree.metadata["text"] == "cannot w3 w4 w5"
        assert len(tree) == 6
        for word, head in zip(tree[1:], heads[1:], strict=True):
            relation = "root" if head == 0 else "dep"
            assert (word["head"], word["deprel"], word["deps"]) == (head, relation, None)
            assert (word["lemma"], word["feats"], word["misc"]) == ("l", {"A": "B"}, {"C": "D"})


def test_count_starts_with_a_summary_and_two_files_compare(tmp_path):
    lengths = [5, 6, 7, 8] * 3
    for folder, seed in (("a", 0), ("b", 50)):
        (tmp_path / folder).mkdir()
        write_scores(tmp_path / folder / "x.npz", lengths, seed)
    (tmp_path / "g.conllu").write_text(conllu(*((f"s{place}", range(n)) for place, n in enumerate(lengths))))
    a, b, gold = tmp_path / "a/x.npz", tmp_path / "b/x.npz", ("--gold", tmp_path / "g.conllu")
    printed = cli("count", a, *gold, "--limit", 3, "--restarts", 5).stdout
    assert "Every count is exact." in printed
    assert re.search(r"Sentences +UAS +One climb finds the best.*\n.*\n x +3 ", printed)
    assert "s3" not in printed
    compared = cli("compare", a, b, *gold, "--out", tmp_path / "page").stdout
    (pair,) = localopt.compare(a, b).itertuples()
    assert re.search(rf" 12 +{pair.fewer} +{pair.equal} +{pair.more} ", compared)
    assert "UAS, points" in compared
    assert "give two" in cli("compare", a).stderr
