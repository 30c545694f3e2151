import json
import os
import sys

import pyarrow as pa
import pytest
from pyarrow import parquet

from tallybayes.errors import DataError
from tallybayes.io.atomic import replacing
from tallybayes.io.writers import open_writer

TABLE = pa.table(
    {
        "prediction": pa.array(["ham", "spam"]).dictionary_encode(),
        "p": [0.1 + 0.2, 1e-300],
        "note": ['a, "b"\n\\ é', None],
    }
)


def written(path, *tables):
    with open_writer(str(path), None) as writer:
        writer.write(tables)
    return path


def test_csv_has_one_plain_header_and_full_precision(tmp_path):
    path = written(tmp_path / "out.csv", TABLE.drop_columns("note"), TABLE.drop_columns("note"))
    assert path.read_text() == "prediction,p\n" + "ham,0.30000000000000004\nspam,1e-300\n" * 2


@pytest.mark.parametrize("name", ["out.csv", "out.tsv", "out.jsonl", "out.parquet"])
def test_what_is_written_reads_back(tmp_path, read, name):
    assert read(str(written(tmp_path / name, TABLE[:1], TABLE[1:]))) == TABLE.to_pydict()


def test_formulas_stay_text_and_numbers_stay_numbers(tmp_path):
    cells = ["=1+1", "@a", "-1+1", "\tx", "-1", "+1.5"]
    path = written(tmp_path / "out.csv", pa.table({"=a": pa.array(cells).dictionary_encode()}))
    assert path.read_text().splitlines() == ["'=a", "'=1+1", "'@a", "'-1+1", "'\tx", "-1", "+1.5"]


def test_an_empty_cell_of_a_single_column_is_still_a_row(tmp_path):
    assert written(tmp_path / "out.csv", pa.table({"a": [None, "x"]})).read_text() == 'a\n""\n"x"\n'


def test_json_lines_keep_types_and_are_valid_json(tmp_path):
    table = pa.table({"n": [1], "ok": [True], "list": [[1, 2]], "x": [float("nan")], '"': ["\x01"]})
    record = json.loads(written(tmp_path / "out.jsonl", table).read_text())
    assert record == {"n": 1, "ok": True, "list": [1, 2], "x": None, '"': "\x01"}


def test_a_failure_leaves_the_old_file(tmp_path):
    path = written(tmp_path / "out.parquet", pa.table({"id": ["a"]}), pa.table({"id": [1]}))
    with pytest.raises(DataError, match="column 'id' changes"):
        written(path, pa.table({"id": [1]}), pa.table({"id": ["a"]}))
    assert parquet.read_table(path).to_pydict() == {"id": ["a", "1"]}
    assert list(tmp_path.iterdir()) == [path]


def test_guarded_cells_and_names_read_back(tmp_path, read):
    table = {"-name": ["+", "-", "=1+1", "'+", "''@a", "'tis", "-1"]}
    assert read(str(written(tmp_path / "out.csv", pa.table(table))), {"-name": "raw"}) == table


@pytest.mark.parametrize("output_format", ["csv", "jsonl"])
def test_a_terminal_is_sent_no_control_codes(monkeypatch, output_format):
    screen, terminal = os.openpty()
    with open(terminal, "w") as stdout:
        monkeypatch.setattr(sys, "stdout", stdout)
        with open_writer("-", output_format) as writer:
            writer.write([pa.table({"a": ["\x1b[2J\x9b é"]})])
        shown = b""
        while "é".encode() not in shown:
            shown += os.read(screen, 1000)
    os.close(screen)
    assert "\\u001b[2J\\u009b é" in shown.decode()


def test_a_file_keeps_its_owner_and_mode_and_a_new_one_takes_its_originals(tmp_path):
    old, new = tmp_path / "old", tmp_path / "new"
    old.touch(0o600)
    if os.geteuid() == 0:
        os.chown(old, 1234, 5678)
    before = old.stat()
    for path in (old, new):
        with replacing(path, like=[old]) as file:
            file.write(b"x")
        after = path.stat()
        assert (after.st_uid, after.st_gid, after.st_mode) == (before.st_uid, before.st_gid, before.st_mode)
