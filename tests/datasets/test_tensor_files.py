"""localopt reads what the safetensors library writes, and refuses a damaged file with a message."""

import json
import os

import ml_dtypes
import numpy as np
import pytest
from safetensors.numpy import save_file

import localopt
from localopt.datasets.formats.records import ArraySpec
from localopt.datasets.formats.tensor_files import read_safetensors
from localopt.files.inputs import fingerprint, unchanged
from tests.datasets.formats import read

BATCH = 2.0 ** np.random.default_rng(0).integers(1, 7, (3, 5, 5))
"""Every type of number holds these exactly."""
LENGTHS = [4, 2, 3]
STATED = {"layout": "head-dependent", "values": "log"}


def items_of(path):
    return read_safetensors(fingerprint(path), ArraySpec())


def assert_holds_the_batch(path, lengths):
    for sentence, matrix, n_words in zip(read(path, **STATED), BATCH, lengths, strict=True):
        expected = matrix[: n_words + 1, : n_words + 1].copy()
        expected[:, 0] = -np.inf
        np.fill_diagonal(expected, -np.inf)
        np.testing.assert_array_equal(sentence.arcs, expected)


@pytest.mark.parametrize("kind", [*"bBhHiIqQefd", ml_dtypes.bfloat16])
def test_each_type_that_numpy_saves(tmp_path, kind):
    save_file({"scores": BATCH.astype(kind), "lengths": np.array(LENGTHS)}, tmp_path / "x.safetensors")
    assert_holds_the_batch(tmp_path / "x.safetensors", LENGTHS)


@pytest.mark.parametrize("kind", ["e4m3fn", "e4m3fnuz", "e5m2", "e5m2fnuz", "e8m0fnu"])
def test_each_float8_that_pytorch_saves(tmp_path, kind):
    torch = pytest.importorskip("torch")
    from safetensors.torch import save_file as save_tensors

    batch, path = torch.tensor(BATCH).float().to(getattr(torch, f"float8_{kind}")), tmp_path / "x.safetensors"
    save_tensors({"scores": batch, "lengths": torch.tensor(LENGTHS)}, path)
    assert_holds_the_batch(path, LENGTHS)
    save_tensors({f"s{index}": matrix.clone() for index, matrix in enumerate(batch)}, path)
    assert_holds_the_batch(path, [4, 4, 4])


@pytest.mark.parametrize("is_a_batch", [False, True])
def test_a_file_that_is_cut_short_while_it_is_read_does_not_kill_the_process(tmp_path, is_a_batch):
    batch, path = np.ones((40, 100, 100)), tmp_path / "x.safetensors"
    matrices = {f"s{index}": matrix for index, matrix in enumerate(batch)}
    save_file({"scores": batch, "lengths": np.full(40, 99)} if is_a_batch else matrices, path)
    file = fingerprint(path)
    items = read_safetensors(file, ArraySpec())
    next(items)
    os.truncate(path, 100)
    with pytest.raises(localopt.InputError, match=r"x\.safetensors: the file changed"), unchanged([file]):
        assert len(list(items)) == 39


def test_a_file_of_any_other_length_is_refused(tmp_path):
    path = tmp_path / "x.safetensors"
    save_file({"a": np.ones((2, 2), np.float32), "b": np.ones((2, 2), np.int8)}, path)
    whole = path.read_bytes()
    for content in (whole + b"\0", *(whole[:length] for length in range(len(whole)))):
        path.write_bytes(content)
        with pytest.raises(localopt.InputError, match=r"not a sound \.safetensors file"):
            list(items_of(path))


SOUND = {"dtype": "F32", "shape": [2, 2], "data_offsets": [0, 16]}


@pytest.mark.parametrize(
    ("header", "message"),
    [
        ([SOUND], "not a sound"),
        ({"a": 3}, "not a sound"),
        ({"a": SOUND | {"shape": [-2, -2]}}, "not a sound"),
        ({"a": SOUND | {"shape": [2, 2.0]}}, "not a sound"),
        ({"a": SOUND | {"data_offsets": [16, 0]}}, "not a sound"),
        ({"a": SOUND, "b": SOUND}, "not a sound"),
        ({"a": SOUND | {"shape": [1, 2]}}, "not a sound"),
        ({"a": SOUND | {"dtype": "F4", "shape": [4, 8]}}, "'F4', which localopt does not read"),
    ],
)
def test_a_header_that_cannot_be_followed_is_refused(tmp_path, header, message):
    text = json.dumps(header).encode()
    (tmp_path / "x.safetensors").write_bytes(len(text).to_bytes(8, "little") + text + bytes(16))
    with pytest.raises(localopt.InputError, match=message):
        list(items_of(tmp_path / "x.safetensors"))
