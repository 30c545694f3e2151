import datetime
import decimal
import uuid

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from tallybayes.io.arrays import from_numpy, from_python, to_numpy
from tallybayes.io.cell_formats import infer_format
from tallybayes.io.cells import CellFormat, convert, read_cells
from tallybayes.io.errors import CellError
from tallybayes.io.notation import Notation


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
        ([*map(str, range(10, 99)), "05"], "number"),
        ([*map(str, range(10_000, 10_099)), "01234"], "string"),
        ([f"{month:02}" for month in range(1, 13)], "string"),
        (["<5"] * 11 + [*map(str, range(5, 194))], "number"),
        (["<30", ">30"] * 9, "string"),
        (["4G", "5G"] * 9, "string"),
        ([f"Store {n}" for n in range(20)], "string"),
        ([f"{n} {unit}" for n in range(20) for unit in ("g", "kg")], "string"),
        ([f"{n}{unit}" for n in range(20) for unit in ("", "k")], "string"),
        (["market 2021", "decoder 2020"], "string"),
        (["1234-5", "1999-20"], "string"),
        (["0 days 01:00:00", "1 day, 0:00:05", "13:05"], "number"),
        (["Sep 2021", "2021-10", "2021Q3"], "date"),
    ],
)
def test_inferred_types(cells, expected):
    assert infer_format(pa.array(cells)).type == expected


@pytest.mark.parametrize("spelling", ["{} kg", "USD {}", "{}元", "{}°C", "R${}", "{} m2", "{} km/h"])
def test_a_column_has_one_unit_and_a_cell_with_another_is_a_stray(spelling):
    cell_format = infer_format(pa.array([spelling.format(n / 2) for n in range(20)]))
    cells = pa.array([spelling.format("-1,5"), "2", "3 lb", "n/a"])
    values, strays = read_cells(cells, cell_format, Notation())
    assert (values.to_pylist(), strays.tolist()) == ([-1.5, 2, None, None], [2])


@pytest.mark.parametrize(
    "column",
    [
        *(
            pa.array([datetime.timedelta(hours=25), None], pa.duration(unit))
            for unit in ("s", "ms", "us", "ns")
        ),
        pa.array(["1 days 01:00:00", None]),
        pa.array(["25:00", ""]),
    ],
)
def test_a_duration_is_seconds_in_any_unit(column):
    assert infer_format(column).type == "number"
    assert convert(column, "number").to_pylist() == [90_000, None]


@pytest.mark.parametrize("frequency", ["D", "W", "M", "Q"])
def test_a_period_is_its_first_day_as_stored_or_as_written(frequency):
    periods = pd.Series(pd.period_range("2021-03-01", periods=5, freq=frequency))
    for column in (pa.array(periods), pa.array(periods.astype(str).tolist())):
        assert infer_format(column).type == "date"
        assert convert(column, "date").to_pylist() == periods.dt.start_time.tolist()


def test_bins_and_uuids_read_as_they_print():
    bins = pd.cut(pd.Series([1, 7, 99]), [0, 5, 10])
    assert convert(pa.array(bins), "string").to_pylist() == ["(0, 5]", "(5, 10]", None]
    code = uuid.UUID(int=5)
    assert convert(pa.array([code.bytes, None], pa.uuid()), "string").to_pylist() == [str(code), None]


TOKYO = pa.array(pd.to_datetime(["2024-03-18 07:00"]).tz_localize("Asia/Tokyo"))


@pytest.mark.parametrize(
    ("column", "zone"),
    [
        (TOKYO, "Asia/Tokyo"),
        (pa.array(["2024-03-18T07:00:00+09:00"]), "+09:00"),
        (pa.array(["Mon, 18 Mar 2024 7:00 am +0900"]), "+09:00"),
        (pa.array(["2024-03-18T07:00:00+09:00", "2024-03-18T07:00:00Z"]), ""),
    ],
)
def test_times_keep_their_local_clock_and_later_ones_are_moved_to_it(column, zone):
    monday = datetime.datetime(2024, 3, 18, 7)
    cell_format = infer_format(column)
    assert cell_format == CellFormat("date", time_zone=zone)
    assert set(read_cells(column, cell_format, Notation())[0].to_pylist()) == {monday}
    later = [TOKYO.cast(pa.timestamp("s", "UTC")), ["2024-03-17T22:00Z"], ["17 Mar 2024 23:00 +0100"]]
    for cells in [["2024-03-18 07:00"], *(later if zone else [])]:
        assert read_cells(pa.array(cells), cell_format, Notation())[0].to_pylist() == [monday]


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
        ("<0.5", 0.5),
        ("True", 1),
        ("-1 days +23:59:58.5", -1.5),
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
        ("Sep 2021", "2021-09-01"),
        ("9/2021", "2021-09-01"),
        ("Q3 2021", "2021-07-01"),
        ("2021年9月", "2021-09-01"),
        ("March 15th, 2024 1:05:06.5 pm", "2024-03-15 13:05:06.5"),
        ("2024-03-15T01:00:00+02:00", "2024-03-14 23:00"),
        ("Fri, 15 Mar 2024 01:00:00 -0130", "2024-03-15 02:30"),
    ],
)
def test_dates(cell, iso):
    expected = datetime.datetime.fromisoformat(iso)
    in_utc = CellFormat("date", time_zone="UTC")
    assert read_cells(pa.array([cell]), in_utc, Notation())[0].to_pylist() == [expected]
    assert read_cells(pa.array(["?", cell]), in_utc, Notation())[0].to_pylist() == [None, expected]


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
