"""Finding and fetching stored rows, wherever they lie in their files."""

import numpy as np
import pyarrow as pa
import pytest

from localopt.store.rows import RowStore, row_schema

SCHEMA = row_schema({"states": pa.int64()})
POSITIONS = {
    "following": np.arange(70_000, 73_000),
    "with a gap": np.delete(np.arange(3001), 1500),
    "shuffled": np.array([0, *range(2998, 0, -1), 2999]),
    "repeated": np.array([0, 0, *range(2, 3000)]),
}


@pytest.mark.parametrize("positions", POSITIONS.values(), ids=POSITIONS)
def test_every_row_is_found_and_fetched_as_it_was_added(tmp_path, positions):
    written = RowStore(tmp_path, SCHEMA, ["states"], writable=True)
    for own in np.split(positions, 2):
        for key, offset in (("first", 0), ("second", 7)):
            written.add(pa.table({"position": own, "states": own + offset}), key=key, task=None)
        written.refresh()
    for store in (written, RowStore(tmp_path, SCHEMA, ["states"], writable=False)):
        rows, columns = store.find("second")
        assert sorted(columns["position"]) == sorted(positions)
        np.testing.assert_array_equal(columns["states"], columns["position"] + 7)
        for name in ("position", "states"):
            slabs = [store.fetch(slab, [name])[name] for slab in np.split(rows, 5)]
            np.testing.assert_array_equal(np.concatenate(slabs), columns[name])


def add_and_flush(store, positions):
    store.add(pa.table({"position": positions, "value": positions}), key="key", task="task")
    store.flush()


def store_of_values(folder):
    return RowStore(folder, row_schema({"value": pa.int64()}), [], writable=True)


def test_a_found_row_can_be_fetched_after_its_file_was_merged_away(tmp_path):
    store = store_of_values(tmp_path)
    add_and_flush(store, [7])
    store.refresh()
    (first_file,) = tmp_path.iterdir()
    for position in range(10, 30):
        add_and_flush(store, [position])
    assert not first_file.exists()
    assert store.fetch(store.find("key").rows)["value"].to_pylist() == [7]


def test_a_kept_row_stays_when_a_copy_of_it_is_removed(tmp_path):
    """A crash while files are merged leaves such copies."""
    store = store_of_values(tmp_path)
    add_and_flush(store, [1, 2])
    add_and_flush(store, [1])
    store.refresh()
    store.keep([0])
    reopened = store_of_values(tmp_path)
    assert reopened.fetch(reopened.find("key").rows)["value"].to_pylist() == [1]
