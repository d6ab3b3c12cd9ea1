"""Functions that read Parquet files so that none of Arrow's threads touches a Python object.

`pyarrow.parquet.read_table` hands its source to background threads, even with `use_threads=False`. If such a
thread releases the source while Python is exiting, it is stopped inside a C++ destructor, and the process
aborts with "terminate called without an active exception".
"""

from typing import IO

import pyarrow as pa
import pyarrow.parquet as pq


def open_parquet(source: bytes | IO[bytes]) -> pq.ParquetFile:
    """Return a Parquet reader that verifies page checksums.

    Read from it with `use_threads=False`, since Arrow's threads can abort the process while Python exits.
    """
    content = pa.BufferReader(source) if isinstance(source, bytes) else source
    return pq.ParquetFile(content, pre_buffer=False, page_checksum_verification=True)


def read_parquet(content: bytes) -> pa.Table:
    return open_parquet(content).read(use_threads=False)
