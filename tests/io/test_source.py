import datetime
import gzip
import os
import subprocess
import sys

import pyarrow as pa
import pytest

from tallybayes.errors import DataError
from tallybayes.io import delimited, sampling
from tallybayes.io import source as source_module
from tallybayes.io.cell_formats import infer_format
from tallybayes.io.cells import NUMBERS, STRINGS
from tallybayes.io.options import Conventions
from tallybayes.io.source import Source


def test_batches_count_rows_and_bytes_over_several_files_and_can_be_read_again(save, small_blocks):
    paths = [save("y,x\n" + "a,1\n" * 200), save(gzip.compress(b"X,Y\n2,b\n"), "more.gz")]
    with Source(paths) as source:
        for _ in range(2):
            steps = []
            batches = list(source.batches({"x": NUMBERS, "y": STRINGS}, steps.append))
            assert sum(steps) == source.size == sum(map(os.path.getsize, paths))
            assert len(batches) > 2
            assert batches[-1].first_row == 200
            assert batches[-1].table.to_pydict() == {"x": [2], "y": ["b"]}
            assert batches[-1].place(0).endswith("more.gz, row 2")


def test_find_prefers_the_exact_name(save):
    with Source([save(",Size,size, Label \n0,1,2,a\n")]) as source:
        assert source.columns == ["column_1", "Size", "size", "Label"]
        assert [source.find(name) for name in ("size", "Size", "LABEL ", "x")] == [
            "size",
            "Size",
            "Label",
            None,
        ]


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_types_come_from_all_over_a_file(save, small_blocks, monkeypatch, pack):
    monkeypatch.setattr(sampling, "SAMPLE_ROWS", 200)
    for module in (sampling, delimited):
        monkeypatch.setattr(module, "EXCERPT_BYTES", 100)
    content = "early,late,rare,blank\n" + "1,x,NA,\n" * 150 + "x,1,NA,\n" * 9850 + "x,1,1,\n"
    with Source([save(pack(content.encode()))]) as source:
        sample = source.sample(source.columns)
    assert [infer_format(cells).type for cells in sample.columns.values()] == [
        "string",
        "number",
        "number",
        "string",
    ]
    assert len(sample.columns["early"]) < 400
    assert 8000 < sample.rows < 12_000


@pytest.mark.parametrize(
    ("cell", "telling", "option", "value"),
    [
        ("1.234", "2,5", {"decimal": ","}, 1234),
        ("1,234", "2.5", {"decimal": "."}, 1234),
        ("01/02/2024", "13/02/2024", {"date_order": "dmy"}, datetime.datetime(2024, 2, 1)),
        ("01/02/2024", "02/13/2024", {"date_order": "mdy"}, datetime.datetime(2024, 1, 2)),
    ],
)
def test_an_ambiguous_cell_is_settled_by_any_later_row_or_an_option(
    save, read, small_blocks, cell, telling, option, value
):
    content = "y\tx\n" + f"a\t{cell}\n" * 100
    assert read(save(content + f"a\t{telling}\n"))["x"][0] == value
    assert read(save(content), **option)["x"][0] == value
    assert read(save(content), conventions=Conventions(**option))["x"][0] == value
    other = {name: {",": ".", ".": ",", "dmy": "mdy", "mdy": "dmy"}[given] for name, given in option.items()}
    assert read(save(content + f"a\t{telling}\n"), conventions=Conventions(**other))["x"][0] == value
    flag = next(iter(option)).replace("_", "-")
    with pytest.raises(DataError, match=f"row 2, column 'x': '{cell}' .*--{flag}"):
        read(save(content))


def test_each_file_has_its_own_notation_shared_by_its_columns(save, read):
    paths = [
        save("a;b\n1.234;0,5\n"),
        save("a,b\n1.234,1\n", "points.csv"),
        save("a;b\n1,234;1\n", "commas.csv"),
    ]
    assert read(paths)["a"] == [1234, 1.234, 1.234]


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(DataError, match=r"absent\.csv can't be read"):
        Source([str(tmp_path / "absent.csv")])


@pytest.mark.parametrize(
    "option",
    [{"format": "xml"}, {"separator": ";;"}, {"encoding": "zip"}, {"header_row": 0}, {"decimal": ";"}],
)
def test_bad_options_are_named_in_the_remedy(option, read):
    with pytest.raises(DataError, match="--" + next(iter(option)).replace("_", "-")):
        read("unopened.csv", **option)


PIPELINE = """
import sys
from tallybayes.io.cell_formats import infer_format
from tallybayes.io.labels import Labels
from tallybayes.io.source import Source
from tallybayes.io.writers import open_writer

with Source(["-"]) as source, open_writer("-") as writer:
    sample = source.sample(source.columns).columns
    for batch in source.batches({name: infer_format(cells) for name, cells in sample.items()}):
        Labels().read(batch.table["y"])
        writer.write([batch.table])
heavy = {"pandas", "polars", "sklearn", "pyarrow.dataset", "pyarrow.parquet", "python_calamine", "chardet"}
assert not heavy & set(sys.modules), heavy & set(sys.modules)
"""


def test_standard_input_needs_no_heavy_import_and_leaves_no_file(tmp_path):
    done = subprocess.run(
        [sys.executable, "-c", PIPELINE],
        input=gzip.compress("y;x;day\né;1.234,5;13.01.2024\n=b;?;\n".encode()),
        capture_output=True,
        env=os.environ | {"TMPDIR": str(tmp_path)},
    )
    assert (done.returncode, done.stderr) == (0, b"")
    assert done.stdout.decode() == "y,x,day\né,1234.5,2024-01-13\n'=b,,\n"
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_pieces_hold_every_row_once(save, read, monkeypatch, ending):
    monkeypatch.setattr(delimited, "_TRIAL_BYTES", 200)
    rows = "".join(f'{n},"é{ending}{ending}said ""hi""{ending}yours, {n}"{ending}' for n in range(300))
    path = save(f"\ufeffReport{ending}{ending}x,text{ending}{rows}")
    types, found = {"x": STRINGS, "text": STRINGS}, []
    with Source([path], expected=list(types)) as source:
        (pieces,) = source.pieces(1000)
        for piece in pieces:
            with source.opener(0, piece)() as part:
                found += [batch.table for batch in part.batches(types)]
    assert len(pieces) > 8
    assert pa.concat_tables(found).to_pydict() == read(path, dict.fromkeys(types, "string"))


def test_compressed_and_utf16_files_stay_whole(save):
    text = "y,x\n" + "".join(f"a,{n}\n" for n in range(200_000))
    with Source(
        [save(gzip.compress(text.encode()), "a"), save(text.encode("utf-16"), "b"), save(text)]
    ) as source:
        assert [len(own) > 1 for own in source.pieces(300_000)] == [False, False, True]


def test_work_on_names_grows_in_step_with_the_columns(save, read, monkeypatch):
    calls = []
    monkeypatch.setattr(source_module, "name_key", lambda name: calls.append(name) or name)
    assert len(read(save(",".join(f"c{n}" for n in range(300)) + "\n" + "1," * 299 + "1\n"))) == 300
    assert len(calls) < 20 * 300
