import datetime
import decimal

import numpy as np
import pyarrow as pa
import pytest

from tallybayes.io.cells import CellError, convert, from_numpy, from_python, infer_type, to_numpy


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1", " 2.5", "?", "NA", None], "number"),
        (["1,5", "1.234,5"], "number"),
        (["1"] * 30 + ["oops"], "number"),
        (["1", "2", "many"], "string"),
        (["007", "12"], "string"),
        (["12345678901234567890"], "string"),
        ([2**60], "string"),
        ([True], "string"),
        ([None], "string"),
        (["1.2.10", "1.3.11"], "string"),
        (["2024-01-02", "3 Feb 2024", "?"], "date"),
        ([datetime.date(2024, 1, 2)], "date"),
    ],
)
def test_infer_type(cells, expected):
    assert infer_type(pa.array(cells)) == expected


@pytest.mark.parametrize(
    ("cell", "value"),
    [
        ("1,234.5", 1234.5),
        ("1.234,5", 1234.5),
        ("1\u202f234,5 €", 1234.5),
        ("1'234.5", 1234.5),
        ("1,23,456", 123456),
        ("-$5", -5),
        ("(5.50)", -5.5),
        ("−2,5E-1", -0.25),
        ("+3", 3),
        ("3,5-", -3.5),
        ("１２．５", 12.5),
        ("#DIV/0!", None),
        ("12.5%", 0.125),
        ("NaN", None),
        (" n/a ", None),
    ],
)
def test_numbers(cell, value):
    assert convert(pa.array([cell, "7"]), "number").to_pylist() == [value, 7]


@pytest.mark.parametrize(
    ("cell", "iso"),
    [
        ("2024-03-15", "2024-03-15"),
        ("20240315", "2024-03-15"),
        ("2024/3/15 9:05", "2024-03-15 09:05"),
        ("2024年3月15日", "2024-03-15"),
        ("01.03.2024", "2024-03-01"),
        ("3/15/24 12:05 AM", "2024-03-15 00:05"),
        ("15-Mar-24", "2024-03-15"),
        ("March 15th, 2024 1:05:06.5 pm", "2024-03-15 13:05:06.5"),
        ("2024-03-15T01:00:00+02:00", "2024-03-14 23:00"),
        ("Fri, 15 Mar 2024 01:00:00 -0130", "2024-03-15 02:30"),
    ],
)
def test_dates(cell, iso):
    expected = datetime.datetime.fromisoformat(iso)
    assert convert(pa.array([cell]), "date").to_pylist() == [expected]
    assert convert(pa.array(["?", cell]), "date").to_pylist() == [None, expected]


@pytest.mark.parametrize(
    ("cell_type", "cell"),
    [("number", "1.2.3"), ("number", "1e999"), ("number", "1 2"), ("date", "2024-02-30"), ("date", "soon")],
)
def test_a_bad_cell_has_its_index(cell_type, cell):
    with pytest.raises(CellError, match=cell) as caught:
        convert(pa.array([None, "?", cell]), cell_type)
    assert caught.value.row == 2


@pytest.mark.parametrize(
    "column",
    [
        pa.array([" 1", None], pa.large_string()),
        pa.array(["1", None], pa.string_view()),
        pa.array(["1", None]).dictionary_encode(),
        pa.array([1, None], pa.uint8()),
        pa.array([1, float("nan")], pa.float32()),
        pa.array([decimal.Decimal(1), None]),
        pa.chunked_array([["x", "1"], [""]])[1:],
    ],
)
def test_any_arrow_type_converts(column):
    assert convert(column, "number").equals(pa.array([1.0, None]))
    assert convert(column, "string").equals(pa.array(["1", None]))


@pytest.mark.parametrize("cell_type", ["number", "date", "string"])
def test_columns_without_values(cell_type):
    assert convert(pa.nulls(2), cell_type).to_pylist() == [None, None]
    assert convert(pa.array(["", " "]), cell_type).to_pylist() == [None, None]
    assert len(convert(pa.array([], pa.string()), cell_type)) == 0


def test_strings_keep_missing_marks():
    assert convert(pa.array(["NA", " None ", "?"]), "string").to_pylist() == ["NA", "None", "?"]


def test_arrays_round_trip():
    assert from_python(["é", None, ""]).equals(pa.array(["é", None, ""]))
    for array in (np.arange(20)[::2], np.arange(9) > 4, np.arange(4).astype("datetime64[us]")):
        np.testing.assert_array_equal(to_numpy(from_numpy(array)[3:]), array[3:])
    np.testing.assert_array_equal(to_numpy(pa.array([0.0, None, 2.0])[1:]), [np.nan, 2])
