import datetime

import openpyxl
import pyarrow as pa
import pytest
from pyarrow import parquet

from tallybayes.errors import DataError
from tallybayes.io.source import Source


@pytest.fixture
def workbook(tmp_path):
    def workbook(**sheets):
        book = openpyxl.Workbook()
        for title, rows in sheets.items():
            sheet = book.create_sheet(title)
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
    assert read(path) == {"y": [1, None], "x": [1.234, None], "day": [day, day]}
    assert read(path, {"y": "string"}) == {"y": ["1", "NA"]}
    with pytest.raises(DataError, match="row 4, column 'day'"):
        read(path, {"day": "number"})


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
        assert next(source.batches({"body": "raw"})).table.to_pydict() == {"body": ["one"]}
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
        read(save("day\n12\n"), {"day": "date"})
