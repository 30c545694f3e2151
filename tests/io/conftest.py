import pyarrow as pa
import pytest

from tallybayes.io import streams
from tallybayes.io.cell_formats import infer_format
from tallybayes.io.cells import CellFormat
from tallybayes.io.errors import ReadError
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
def notes():
    """What the latest `read` reported."""
    return []


@pytest.fixture
def read(notes):
    """Every row of the files as lists by column. Without `types`, all columns, as inferred.

    An error has its remedy, with options spelt as flags.
    """

    def read(paths, types=None, **options):
        paths = [paths] if isinstance(paths, str) else paths
        try:
            with Source(paths, ReadOptions(**options), list(types or ())) as source:
                formats = {name: CellFormat(cell_type) for name, cell_type in (types or {}).items()}
                for name, cells in () if types else source.sample(source.columns).columns.items():
                    formats[name] = infer_format(cells)
                table = pa.concat_tables(batch.table for batch in source.batches(formats))
                notes[:] = [str(note).replace(paths[0], "file") for note in source.notes]
                return table.to_pydict()
        except ReadError as error:
            raise ReadError(error.with_remedy(lambda name: "--" + name.replace("_", "-"))) from None

    return read


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(streams, "BLOCK_BYTES", 256)
