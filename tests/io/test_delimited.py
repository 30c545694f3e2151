import bz2
import csv
import gzip
import io
import lzma
import random
import zipfile

import pyarrow as pa
import pytest

from tallybayes.errors import DataError
from tallybayes.io import delimited, streams
from tallybayes.io.options import Conventions

TYPES = {"label": "string", "price": "number"}
CLEAN = "label,price\nspam,1234.5\nham,2\n"
TABLE = {"label": ["spam", "ham"], "price": [1234.5, 2]}
TEXTS = {"label": "string", "text": "raw"}


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.rstrip(),
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", "\t").encode("utf-16"),
        CLEAN.encode("utf-16-le"),
        CLEAN.replace(",", "|"),
        "label;price\nspam;1.234,5\nham;2\n",
        'label,price\nspam,"1234,5"\nham,2\n',
        'label,price\nspam,"$1,234.50"\nham,2\n',
        "sep=;\nlabel;price\nspam;1234,5\nham;2\n",
        "Sales report\n\n" + CLEAN,
        "Sales report,\n,\n" + CLEAN,
        "# made by a script, today\n" + CLEAN,
        "label,price\n\nspam,1234.5\n  \n,,,\nham,2\n\n",
        'label, price\n"spam", "1,234.5"\nham, 2\n',
        '"label" "price"\n"1" "spam" 1234.5\n"2" "ham" 2\n',
        '"label"\t"price"\n"a"\t"spam"\t1234.5\n"b"\t"ham"\t2\n',
        "label , price\n spam , 1234.5 \nham,2\n",
        "label,price\nspam,1234.5,\nham,2,\n",
        "label,price,\nspam,1234.5\nham,2\n",
        "label,price\nspam,1234.5\n\ufefflabel,price\nham,2\n",
    ],
)
def test_files_as_people_save_them_read_like_the_clean_one(save, read, content):
    assert read(save(content), TYPES) == TABLE
    assert read(save(content)).items() >= TABLE.items()


def test_names_match_in_any_case_and_order_under_any_title(save, read):
    assert read(save("Exported,today\n PRICE,Label\n1234.5,spam\n2,ham\n"), TYPES) == TABLE


def test_options_settle_the_layout(save, read):
    path = save("a:b\nlabel:price\nspam:1234.5\nham:2\n")
    assert read(path, separator=":", header_row=2) == TABLE


def zipped(data):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr("data.csv", data)
    return buffer.getvalue()


def zstd(data):
    return pa.compress(data, "zstd", asbytes=True)


@pytest.mark.parametrize("compress", [gzip.compress, bz2.compress, lzma.compress, zstd, zipped])
def test_compression_is_told_by_content_and_damage_is_reported(save, read, compress):
    packed = compress(CLEAN.encode())
    assert read(save(packed)) == TABLE
    with pytest.raises(DataError, match=r"data\.csv"):
        read(save(packed[:-12]))


@pytest.mark.parametrize(
    ("encoding", "text"),
    [
        ("cp1252", "Très bon accueil et café délicieux – à bientôt"),
        ("gbk", "免费领取大奖，明天开会"),
        ("big5", "這家餐廳的服務很好，等了很久而且很難吃"),
        ("shift_jis", "このレストランはとても美味しい"),
        ("cp949", "배송이 빨라서 좋아요"),
        ("cp1251", "Очень вкусно и быстро"),
        ("utf-16", "好"),
        ("utf-8", "\x1b[31m好"),
    ],
)
def test_encodings_are_detected(save, read, encoding, text):
    assert read(save(f"label,text\nham,{text}\n".encode(encoding)), TEXTS)["text"] == [text]


def test_a_late_byte_in_another_encoding_names_the_option(save, read):
    path = save(b"label,text\n" + b"ham,plain words\n" * 70_000 + b"spam,caf\xe9\n")
    with pytest.raises(DataError, match=r"data\.csv has bytes that are not utf-8.*--encoding"):
        read(path, TEXTS)
    assert read(path, TEXTS, encoding="latin-1")["text"][-1] == "café"


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_quoted_line_breaks_survive_any_block_boundary(save, read, small_blocks, ending):
    rng = random.Random(0)
    texts = [
        "".join(rng.choices(['"', "\n", "\r\n", ",", "é", "x", " "], k=rng.randrange(300)))
        for _ in range(200)
    ]
    buffer = io.StringIO()
    csv.writer(buffer, lineterminator=ending).writerows([["label", "text"], *(["a", text] for text in texts)])
    assert read(save(buffer.getvalue() + 'b,a 5" disk\n'), TEXTS)["text"] == [*texts, 'a 5" disk']


@pytest.mark.parametrize("texts", [['"Never closed', 'a 5" disk'], ['"Hi," she said', "x"], ['"Open', "x"]])
def test_tab_separated_text_without_quoting_keeps_its_quotes(save, read, texts):
    assert read(save("label\ttext\n" + "".join(f"a\t{text}\n" for text in texts)), TEXTS)["text"] == texts


@pytest.mark.parametrize("separator", ",\t;")
@pytest.mark.parametrize(("between", "closing"), [(50, 'a 5" disk'), (50, 'size 5"'), (0, 'a 5" disk')])
@pytest.mark.parametrize("before", [3, 200_000])
def test_a_stray_quote_never_swallows_rows(save, read, separator, between, closing, before):
    texts = [*["plain"] * before, '"Open', *["plain"] * between, closing, "last"]
    path = save(f"label{separator}text\n" + "".join(f"a{separator}{text}\n" for text in texts))
    assert read(path, TEXTS, quoting="none")["text"] == texts
    try:
        assert read(path, TEXTS)["text"] == texts
    except DataError as error:
        assert f"row {before + 2:,}: a quote opens a cell" in str(error)
        assert len(read(path, TEXTS, quoting="standard")["text"]) == before + 2


@pytest.mark.parametrize("text", ["12 Elm St, Springfield\nUSA", "a,b\nc", "eggs, two\n" * 9])
def test_a_cell_whose_lines_merely_have_commas_is_one_cell(save, read, text):
    assert read(save(f'label,text\na,"{text}"\nb,c\n'), TEXTS)["text"] == [text, "c"]


def test_every_row_is_read_or_reported(save, read, notes, small_blocks):
    content = "x,z,w\n" + "0,1,2\n,,\n\n3,pending,4\n\n\n,,\nx,z,w\n5,6\n" * 20
    numbers = dict.fromkeys("xzw", "number")
    assert read(save(content), numbers) == {
        "x": [0, None, 3, None, 5] * 20,
        "z": [1, None, None, None, 6] * 20,
        "w": [2, None, 4, None, None] * 20,
    }
    assert sorted(notes) == [
        "filled out 20 short rows with missing cells (first at file, row 10)",
        "read 20 cells of column 'z' as missing (first at file, row 5: 'pending' is not a number)",
        "read 40 empty rows as missing cells (first at file, row 3)",
        "skipped 20 repeats of the header (first at file, row 9)",
        "skipped 60 blank lines (first at file, row 4)",
    ]


@pytest.mark.parametrize(
    ("row", "message"),
    [("1,2,soon", "row 3, column 'c': 'soon' is not a date"), ("1,2", "row 3: expected 3")],
)
def test_strict_reading_refuses_what_would_be_missing(save, read, row, message):
    path = save(f"a,b,c\n1,2,2024-01-02\n{row}\n")
    assert read(path, {"c": "date"})["c"][1] is None
    with pytest.raises(DataError, match=message):
        read(path, {"c": "date"}, strict=True)


def test_a_column_that_is_mostly_strays_is_refused(save, read):
    with pytest.raises(DataError, match="row 3, column 'price': 'red' is not a number, and nor are most"):
        read(save("label,price\na,1\n" + "a,red\n" * 11), TYPES)


def test_most_rows_may_leave_off_their_last_cells(save, read):
    table = read(save("y,a,b,c\nu,1\nv,2\nw,3,4,5\nx,6\n"))
    assert table == {
        "y": list("uvwx"),
        "a": [1, 2, 3, 6],
        "b": [None, None, 4, None],
        "c": [None, None, 5, None],
    }


def test_unquoted_decimal_commas_are_not_taken_for_row_names(save, read):
    with pytest.raises(DataError, match="expected 2 cells but found 3"):
        read(save("id,price\n1,2,5\n2,3,5\n"))


def test_a_repeated_name_is_numbered_as_pandas_does(save, read):
    assert read(save("a,a,b,a\n1,2,3,4\n")) == {"a": [1], "a.1": [2], "b": [3], "a.2": [4]}


def test_the_first_version_of_the_rules_keeps_padded_quotes_and_guards(save, read):
    path = save("""label, text\n'+, "good"\n""")
    assert read(path) == {"label": ["+"], "text": ["good"]}
    assert read(path, conventions=Conventions(version=1)) == {"label": ["'+"], "text": ['"good"']}


def test_a_cell_larger_than_a_block(save, read):
    text = "word\n" * 1_000_000
    assert read(save(f'label,text\na,"{text}"\nb,c\n'), TEXTS)["text"] == [text, "c"]


def test_a_row_past_the_limit_is_refused(save, read, small_blocks, monkeypatch):
    for module in (streams, delimited):
        monkeypatch.setattr(module, "MAX_ROW_BYTES", 1000)
    for cell in ("x" * 5000, '"' + "x\n" * 5000 + '"'):
        with pytest.raises(DataError, match="longer than the limit"):
            read(save(f"label,text\na,{cell}\n"), TEXTS)


def test_one_column_keeps_its_commas_and_its_empty_cells(save, read):
    path = save('text\nHello, you\n\n""\nYes, no; maybe\n"a, b"\n')
    assert read(path, {"text": "string"}) == {"text": ["Hello, you", None, None, "Yes, no; maybe", "a, b"]}
    assert read(save("text\na, b\nc, d\n"), {"text": "raw"}) == {"text": ["a, b", "c, d"]}
    assert read(save("text\n1 kg\n2 kg\n"), {"text": "raw"}) == {"text": ["1 kg", "2 kg"]}


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("ham,inf", "row 1,004, column 'price': 'inf' is not a finite number"),
        ('ham,"1,5"', "row 1,004, column 'price': '1,5' is not a number .*--decimal"),
        ("ham,1,2", "row 1,004: expected 2 cells but found 3"),
        ("ham", "row 1,004: expected 2 cells but found 1"),
        ('ham,"1', "row 1,004: a quote is never closed"),
    ],
)
def test_a_bad_row_is_named_by_its_row_in_a_spreadsheet(save, read, small_blocks, row, message):
    path = save("label,price\n\n \n" + '"a\nb",1.5\n' * 1000 + row + "\nham,1\n")
    with pytest.raises(DataError, match=message):
        read(path, TYPES)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("\n\n", "is empty"),
        ("label,price\n", "has no rows"),
        ("label,cost\na,1\n", "no column 'price'; its columns are 'label', 'cost'"),
        ("kind,cost\nlabel,1\nb,2\n", "its columns are 'kind', 'cost'"),
        ("label,Price,PRICE\na,1,2\n", "2 columns named 'price'"),
        (bytes(range(256)) * 4, r"data\.csv"),
    ],
)
def test_unusable_files_say_why(save, read, content, message):
    with pytest.raises(DataError, match=message):
        read(save(content), TYPES)
