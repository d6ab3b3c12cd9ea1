"""Files of relations and of their names are read rightly, or refused."""

import itertools
import json
from pathlib import Path

import numpy as np
import pytest

from localopt import InputError
from tests.datasets.formats import read

NAMES = ["acl", "acl:relcl", "case", "det", "nsubj", "nsubj:pass", "root", "xcomp"]
PADDING = ["[PAD]", "[UNK]", "[CLS]", "[SEP]"]
ROOT = NAMES.index("root")


@pytest.fixture(autouse=True)
def parser(tmp_path, monkeypatch):
    """Writes the arcs and gold trees of a parser that is always right. Gives its relations, head first."""
    monkeypatch.chdir(tmp_path)
    rng, arcs, relations, blocks = np.random.default_rng(0), {}, {}, []
    for number, n_words in enumerate([3, 7, 2, 6, 5, 7, 4, 6] * 2):
        name, words = f"id-{number}-x", np.arange(1, n_words + 1)
        heads = [0, *rng.integers(1, words[1:])]
        arcs[name] = rng.normal(size=(n_words + 1,) * 2)
        arcs[name][heads, words] += 20
        relations[name] = rng.choice(np.delete(np.arange(len(NAMES)), ROOT), arcs[name].shape)
        relations[name][0] = ROOT
        rows = (
            f"{word}\tw\t_\tX\t_\t_\t{head}\t{NAMES[relations[name][head, word]]}\t_\t_\n"
            for word, head in enumerate(heads, 1)
        )
        blocks.append(f"# sent_id = {name}\n{''.join(rows)}\n")
    np.savez("arcs.npz", **arcs)
    np.savez("relations.npz", **relations)
    text = "".join(blocks)
    Path("gold.conllu").write_text(text)
    for blank in ("_", "dep"):
        unlabelled = text
        for name in set(NAMES) - {"root"}:
            unlabelled = unlabelled.replace(f"\t{name}\t", f"\t{blank}\t")
        Path(f"{blank}.conllu").write_text(unlabelled)
    return relations


GOLD = pytest.mark.parametrize("gold", ["gold.conllu", "_.conllu", "dep.conllu", None])


def labelled(names=NAMES, layout="head-dependent", **settings):
    return read("arcs.npz", layout=layout, relations="relations.npz", relation_names=names, **settings)


def save(relations, change):
    np.savez("relations.npz", **{name: change(numbers) for name, numbers in relations.items()})


@GOLD
@pytest.mark.parametrize(
    ("change", "names", "remedy"),
    [
        (np.transpose, NAMES, "swap their first two axes$"),
        (np.copy, PADDING + NAMES, "you remove 4 at the start"),
        (np.copy, PADDING[:1] + NAMES, "you remove 1 at the start"),
        (lambda numbers: numbers + 2, NAMES + PADDING, "you add 2 at the start"),
        (np.transpose, PADDING + NAMES, "axes and remove 4"),
    ],
)
def test_a_reading_that_fits_far_better_is_named(parser, gold, change, names, remedy):
    save(parser, change)
    with pytest.raises(InputError, match=f"^relations.npz: .*100.0% if .*{remedy}"):
        labelled(names, gold=gold)


@GOLD
@pytest.mark.parametrize(
    "change",
    [
        lambda numbers: numbers + len(PADDING),
        lambda numbers: np.random.default_rng(numbers.sum()).integers(12, size=numbers.shape),
        lambda numbers: np.full_like(numbers, 5),
        lambda numbers: np.where(numbers == ROOT, 7, 5),
    ],
    ids=["padding that is counted", "random", "one relation", "one for the root and one for the rest"],
)
def test_sound_relations_and_an_untrained_parsers_are_accepted(parser, gold, change):
    save(parser, change)
    for sentence in labelled(PADDING + NAMES, gold=gold):
        assert sentence.relations.numbers[0, 1] == change(parser[sentence.sentence_id])[0, 1]


@pytest.mark.parametrize("has_gold", [False, True])
def test_a_real_parsers_relations_are_accepted_only_as_they_are(data, has_gold):
    folder = data / "labelled"
    Path("arcs.npz").write_bytes((folder / "arcs.npz").read_bytes())
    relations, names = (
        dict(np.load(folder / "best_relations.npz")),
        (folder / "relations.txt").read_text().split(),
    )
    settings = {"layout": "dependent-head", "gold": str(folder / "test.conllu") if has_gold else None}
    save(relations, np.copy)
    assert all(sentence.relations for sentence in labelled(names, **settings))
    with pytest.raises(InputError, match="remove 1 at the start"):
        labelled(["<pad>", *names], **settings)
    save(relations, np.transpose)
    with pytest.raises(InputError, match="swap their first two axes"):
        labelled(names, **settings)


NUMBERED = list(enumerate([*PADDING, *NAMES]))[::-1]


@pytest.mark.parametrize(
    "text",
    [
        "\n".join(PADDING + NAMES),
        json.dumps(PADDING + NAMES),
        json.dumps(PADDING + NAMES, indent=2),
        json.dumps(PADDING + NAMES, separators=",:"),
        json.dumps(dict(NUMBERED), sort_keys=False, indent=1),
        json.dumps({name: number for number, name in NUMBERED}),
    ],
    ids=range(6),
)
def test_names_may_be_lines_or_json(parser, text):
    save(parser, lambda numbers: numbers + len(PADDING))
    Path("names").write_text(text)
    assert list(labelled("names")[0].relations.names) == PADDING + NAMES


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('["root",\n"obj",\n]', "not valid JSON"),
        ("['root',\n 'obj']", "line 1"),
        ("root\nobj,\n", "line 2"),
        ('["root", 3]', "item 2"),
        ('{"root": 1, "obj": 2}', "no name has the number 0"),
        ('{"root": 0, "obj": 0}', "no name has the number 1"),
        ('{"0": "root", "0": "obj"}', "no name has the number 1"),
        ('{"root": 0, "root": 1}', "named 2 times"),
        ('{"id2label": {"0": "root"}}', "no name has the number 0"),
        ("[]", "no names"),
    ],
)
def test_names_in_any_other_form_are_refused(text, cause):
    Path("names").write_text(text)
    with pytest.raises(InputError, match=f"names: .*{cause}"):
        labelled("names")


def on_the_diagonal(array):
    words = np.arange(1, len(array))
    array = array.copy()
    array[words, words] = array[0, 1:]
    return array[1:, 1:]


def as_batch(arrays):
    shape = np.max([array.shape for array in arrays], axis=0)
    return np.array([np.pad(array, [(0, spare) for spare in shape - array.shape]) for array in arrays])


@pytest.mark.parametrize(
    ("layout", "lay_out"),
    [
        ("head-dependent", np.copy),
        ("dependent-head", lambda array: array.swapaxes(0, 1)),
        ("dependent-head", lambda array: array.swapaxes(0, 1)[1:]),
        ("root-diagonal", on_the_diagonal),
    ],
)
def test_relations_may_be_padded_in_every_way_that_arcs_may(parser, layout, lay_out):
    expected, ids = [sentence.relations.numbers for sentence in labelled()], list(parser)
    arcs = as_batch(list(map(lay_out, np.load("arcs.npz").values())))
    lengths = np.array([len(numbers) - 1 for numbers in parser.values()])
    mask = np.arange(8) <= lengths[:, None]
    all_sizes = [
        {"lengths": lengths},
        {"mask": mask},
        {"mask": mask[:, 1:]},
        {"mask": mask & (np.arange(8) > 0)},
    ]
    numbers = as_batch(list(map(lay_out, parser.values())))
    for sizes, relations in itertools.product([*all_sizes, {}], [numbers, np.eye(len(NAMES))[numbers]]):
        np.savez("arcs.npz", scores=arcs, ids=ids, **(sizes or all_sizes[0]))
        np.savez("relations.npz", scores=relations, ids=ids, **sizes)
        for sentence, wanted in zip(labelled(layout=layout), expected, strict=True):
            np.testing.assert_array_equal(sentence.relations.numbers, wanted)


def test_a_batch_with_the_relations_axis_first_is_blamed_on_its_axes(parser):
    scores = np.eye(12)[as_batch(list(parser.values()))].transpose(0, 3, 1, 2)
    mask = np.arange(8) < [[len(numbers)] for numbers in parser.values()]
    np.savez("relations.npz", scores=scores, mask=mask, ids=list(parser))
    with pytest.raises(InputError, match=r"relations\.npz: .*\(12, 8, 8\).* must come last"):
        labelled(NAMES + PADDING)
