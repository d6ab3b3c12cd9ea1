"""Any damage to a file ends in sentences, or in an error that names the file."""

import gzip
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from localopt import InputError
from localopt.config.sweeps import expand
from localopt.runner.trials import load_config, schema
from tests.datasets.formats import LONG_FORMATS, MATRIX_FORMATS, read, read_treebank, write
from tests.oracle import random_scores

ROOT = Path(__file__).parents[2]
SNIPPETS = [b"\0", b"\n", b"\t", b",", b'"', b"-", b"9" * 12, b"\xff\xfe", b"1e999", b"[", b"_", b"."]
EDITS = st.lists(
    st.tuples(
        st.integers(0, 10**6),
        st.sampled_from([0, 1, 1, 8, 10**6]),
        st.binary(max_size=2) | st.sampled_from(SNIPPETS),
    ),
    min_size=1,
    max_size=3,
)


def check_damage(path, reader):
    sound = path.read_bytes()

    @settings(max_examples=150)
    @given(EDITS)
    def check(edits):
        content = bytearray(sound)
        for place, removed, added in edits:
            start = place * 7919 % (len(content) + 1)
            content[start : start + removed] = added
        path.write_bytes(content)
        try:
            assert reader(path)
        except InputError as error:
            assert path.name in str(error) or str(error).startswith("sweep")

    check()


@pytest.mark.parametrize("form", MATRIX_FORMATS + LONG_FORMATS)
def test_score_files(tmp_path, form):
    path = write(tmp_path, form, {"a": random_scores(3, 0), "b": random_scores(2, 1)}, [3, 2])
    check_damage(min(path.iterdir()) if path.is_dir() else path, read)


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_treebanks(tmp_path, pack):
    (tmp_path / "x.conllu").write_bytes(pack((ROOT / "configs/example/test.conllu").read_bytes()[:1500]))
    check_damage(tmp_path / "x.conllu", lambda path: list(read_treebank(path)))


def test_configs(tmp_path):
    lines = (ROOT / "configs/random.toml").read_text().splitlines(keepends=True)
    (tmp_path / "x.toml").write_text("".join(line for line in lines if not line.startswith("#")))
    check_damage(tmp_path / "x.toml", lambda path: expand(load_config(path), schema()))
