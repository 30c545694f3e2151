import datetime
import json

import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import parquet

from tallybayes.errors import DataError
from tallybayes.io.cells import RAW
from tallybayes.io.options import Conventions
from tallybayes.io.source import Source


@pytest.fixture
def workbook(tmp_path):
    def workbook(**sheets):
        book = openpyxl.Workbook()
        for title, rows in sheets.items():
            sheet = book.create_sheet(title)
            sheet.sheet_state = "hidden" if title == "Hidden" else "visible"
            for row in rows:
                sheet.append(row)
        book.save(tmp_path / "data.xlsx")
        return str(tmp_path / "data.xlsx")

    return workbook


def test_parquet_gives_what_its_csv_would(tmp_path, save, read):
    table = pa.table(
        {
            "label": pa.array(["a", " b"]).dictionary_encode(),
            "size": [1.0, None],
            "ok": [True, False],
            "day": [datetime.date(2024, 1, 2), None],
        }
    )
    path = str(tmp_path / "data")
    parquet.write_table(table, path, row_group_size=1)
    twin = save("label,size,ok,day\na,1,true,2024-01-02\n b,,false,\n")
    assert read(path) == read(twin)
    strings = dict.fromkeys(table.column_names, "string")
    assert read(path, strings) == read(twin, strings)
    with pytest.raises(DataError, match="can't be read"):
        read(save((tmp_path / "data").read_bytes()[:-20]))


def test_json_keys_may_come_late_and_values_may_change_type(save, read, small_blocks):
    lines = (
        '{"y": 1, "x": 1.5}\n' * 50 + '\n{"x": "2", "y": "1"}\n{"late": "2024-01-02T03:04:05", "y": 1.0}\n'
    )
    table = read(save(lines), {"y": "string", "x": "number", "late": "string"})
    assert table == {
        "y": ["1"] * 52,
        "x": [1.5] * 50 + [2, None],
        "late": [None] * 51 + ["2024-01-02T03:04:05"],
    }


def test_json_strings_and_long_integers_are_not_respelt(save, read):
    assert read(save('{"a": "2024-01-02T03:04"}'), {"a": "string"}) == {"a": ["2024-01-02T03:04"]}
    assert read(save('{"id": 123456789012345678901}')) == {"id": ["123456789012345678901"]}


@pytest.mark.parametrize("line", ['{"a": ', "[1]", "null"])
def test_a_bad_json_line_is_named(save, read, line):
    with pytest.raises(DataError, match="line 3: expected one JSON object"):
        read(save(f'{{"a": 1}}\n\n{line}\n'))


def test_a_sheet_with_a_title_a_margin_and_mixed_cells(workbook, read):
    day = datetime.datetime(2024, 1, 2)
    rows = [
        ["Report"],
        [],
        [None, "y", "x", "day"],
        [None, 1, 1.234, day],
        [],
        [None, "NA", "?", "2024-01-02"],
    ]
    path = workbook(Data=rows)
    assert read(path) == {"y": [1, None, None], "x": [1.234, None, None], "day": [day, None, day]}
    assert read(path, {"y": "string"}) == {"y": ["1", None, "NA"]}
    with pytest.raises(DataError, match="row 4, column 'day'"):
        read(path, {"day": "number"}, strict=True)


def test_several_sheets_need_an_option_unless_the_columns_tell(workbook, read):
    path = workbook(Notes=[["note"], ["hello"]], Data=[["y", "x"], ["a", 1]])
    assert read(path, {"x": "number"}) == {"x": [1]}
    assert read(path, sheet="notes") == {"note": ["hello"]}
    with pytest.raises(DataError, match=r"'Notes', 'Data'.*--sheet"):
        read(path)
    with pytest.raises(DataError, match="no sheet 'Other'"):
        read(path, sheet="Other")


def test_a_folder_per_class(tmp_path, save, read):
    save("Hello", "ham/1.txt")
    save(b"\0\1", "ham/.DS_Store")
    save("Café crème".encode("cp1252"), "spam/old/2.txt")
    save("About this set", "README")
    assert read(str(tmp_path)) == {"label": ["ham", "spam"], "text": ["Hello", "Café crème"]}
    with pytest.raises(DataError, match="no folder of text files"):
        read(str(tmp_path / "ham"))


def test_fasttext_lines(save, read):
    path = save("__label__a\u00a0one, two\r\n\r\nthree __label__b\r\nno label\r\n")
    assert read(path) == {"label": ["a", "b", None], "text": ["one, two", "three", "no label"]}
    with pytest.raises(DataError, match="line 2: a text can have only one label"):
        read(save("__label__a x\n__label__a __label__b x\n"))


def test_unnamed_label_and_text_answer_to_the_callers_names(save, read):
    path = save("__label__a one\n", "lines.txt")
    table = read([save("body,kind\ntwo,b\n"), path], {"kind": "string", "body": "raw"})
    assert table == {"kind": ["b", "a"], "body": ["two", "one"]}
    with Source([path], expected=["body"], label="kind") as source:
        assert source.columns == ["kind", "body"]
        assert next(source.batches({"body": RAW})).table.to_pydict() == {"body": ["one"]}
    with Source([path], expected=["body"]) as source:
        assert source.find("body") is None


@pytest.mark.parametrize(
    ("last", "rows"), [(["Total", 10], 4), (["合计：", 10], 4), (["total", 7], 5), (["e", 10], 5)]
)
def test_a_last_row_is_totals_only_if_it_says_so_and_adds_up(workbook, save, read, last, rows):
    table = [["y", "x"], ["a", 1], ["b", 2.5], ["total", 3.5], ["d", 3], last]
    text = "".join(f"{y};{x}\n" for y, x in table).replace(".", ",")
    for path in (workbook(Data=table), save(text)):
        assert read(path)["x"] == [1, 2.5, 3.5, 3, last[1]][:rows]
        assert len(read(path, {"y": "string"})["y"]) == rows


def test_totals_cover_every_block(save, read, small_blocks):
    assert len(read(save("y,x\n" + "total,2\n" * 200 + "Total,400\n"))["x"]) == 200


def test_dates_that_lost_their_format(workbook, save, read):
    days = [datetime.datetime(2024, 1, 2), datetime.datetime(2024, 1, 3, 18), None]
    bare = workbook(Data=[["y", "day"], ["a", 45293], ["b", 45294.75], ["c", None]])
    assert read(bare, {"day": "date"})["day"] == days
    assert read(bare)["day"] == [45293, 45294.75, None]
    assert read(save("y;day\na;2024-01-02\nb;45294,75\nc;\n"))["day"] == days
    with pytest.raises(DataError, match="'12' is not a date"):
        read(save("day\n12\n"), {"day": "date"}, strict=True)


def test_a_hidden_sheet_is_read_only_when_asked_for(workbook, read):
    path = workbook(Hidden=[["y", "x"], ["a", 0]], Data=[["y", "x"], ["a", 1]])
    assert read(path)["x"] == [1]
    assert read(path, sheet="Hidden")["x"] == [0]


def test_stored_numbers_among_strings_are_not_read_by_the_strings_decimal_mark(workbook, save, read):
    rows = [["x", "z"], [2.001, "1,5"], ["n/a", "2,25"], [3.125, "0,5"], ["4,5", "1,5"]]
    lines = "\n".join(json.dumps(dict(zip(rows[0], row, strict=True))) for row in rows[1:])
    for path in (workbook(Data=rows), save(lines)):
        assert read(path) == {"x": [2.001, None, 3.125, 4.5], "z": [1.5, 2.25, 0.5, 1.5]}
        assert read(path, conventions=Conventions(version=1))["x"][0] == 2001


@pytest.mark.parametrize("indent", [None, 2])
def test_a_json_array(save, read, indent):
    text = json.dumps([{"y": "é", "x": 1.5}, {}, {"x": 2}], indent=indent)
    assert read(save(text)) == {"y": ["é", None, None], "x": [1.5, None, 2]}
    with pytest.raises(DataError, match="not a valid JSON array"):
        read(save(text[:-3]))
    with pytest.raises(DataError, match="line 1: expected one JSON object, not '// saved"):
        read(save("// saved today\n" + text))
    with pytest.raises(DataError, match="object 2: expected one JSON object"):
        read(save('[{"x": 1}, 2]'))


def test_a_partitioned_parquet_folder(tmp_path, read):
    table = pa.table({"y": ["a/b", "a/b", None], "zip": ["007", "008", "007"], "x": [1, 2, 3]})
    parquet.write_to_dataset(table, tmp_path / "set", partition_cols=["y", "zip"])
    (tmp_path / "set" / "_SUCCESS").touch()
    found = pa.table(read(str(tmp_path / "set"))).sort_by("x").to_pydict()
    assert found == table.to_pydict()
    assert sorted(read(str(tmp_path / "set"), {"zip": "string"})["zip"]) == ["007", "007", "008"]


def test_sparks_last_day_and_pandas_own_types(tmp_path, read):
    path = str(tmp_path / "data")
    day = datetime.datetime(9999, 12, 31)
    parquet.write_table(
        pa.table({"until": [day]}), path, use_deprecated_int96_timestamps=True, store_schema=False
    )
    assert read(path) == {"until": [day]}
    pd.DataFrame({"month": pd.period_range("2021-09", periods=1, freq="M")}).to_parquet(path)
    assert read(path) == {"month": [datetime.datetime(2021, 9, 1)]}


def test_a_first_fasttext_label_may_start_with_a_sign(save, read):
    assert read(save("__label__-1 bad\n__label__+1 good\n"), {"label": "string"}) == {"label": ["-1", "+1"]}
