import pyarrow as pa
import pytest

from tallybayes.io import streams
from tallybayes.io.options import ReadOptions
from tallybayes.io.source import Source


@pytest.fixture
def save(tmp_path):
    def save(content, name="data.csv"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return str(path)

    return save


@pytest.fixture
def read():
    """Every row of the files as lists by column. Without `types`, all columns, as inferred."""

    def read(paths, types=None, **options):
        paths = [paths] if isinstance(paths, str) else paths
        with Source(paths, ReadOptions(**options), list(types or ())) as source:
            batches = source.batches(types or source.infer_types(source.columns))
            return pa.concat_tables(batch.table for batch in batches).to_pydict()

    return read


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(streams, "BLOCK_BYTES", 256)
