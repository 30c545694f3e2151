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
        "label,price\n\nspam,1234.5\n,\n  \n,,,\nham,2\n\n",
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


@pytest.mark.parametrize("encoding", ["cp1252", "gbk", "utf-16", "utf-8"])
def test_encodings_are_detected(save, read, encoding):
    texts = (
        ["Déjà vu", "£5 für Sie", "it’s", "café"]
        if encoding == "cp1252"
        else ["免费领取大奖", "明天开会", "好"]
    )
    for text in texts:
        assert read(save(f"label,text\nham,{text}\n".encode(encoding)), TEXTS)["text"] == [text]


def test_a_late_byte_in_another_encoding_names_the_option(save, read):
    path = save(b"label,text\n" + b"ham,plain words\n" * 70_000 + b"spam,caf\xe9\n")
    with pytest.raises(DataError, match=r"data\.csv has bytes that are not utf-8.*--encoding"):
        read(path, TEXTS)
    assert read(path, TEXTS, encoding="latin-1")["text"][-1] == "café"


def test_damaged_utf8_is_not_taken_for_another_encoding(save, read):
    with pytest.raises(DataError, match="--encoding"):
        read(save("label,text\nham,déjà été\n".encode() + b"spam,\xe9\n"), TEXTS)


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


def test_a_few_chinese_words_among_much_ascii(save, read):
    content = "label,text\n" + "ham,plain words\n" * 1000 + "spam,北京\n" * 20
    assert read(save(content.encode("gbk")), TEXTS)["text"][-1] == "北京"


def test_a_cell_larger_than_a_block(save, read):
    text = "word\n" * 1_000_000
    assert read(save(f'label,text\na,"{text}"\nb,c\n'), TEXTS)["text"] == [text, "c"]


def test_a_row_past_the_limit_is_refused(save, read, small_blocks, monkeypatch):
    for module in (streams, delimited):
        monkeypatch.setattr(module, "MAX_ROW_BYTES", 1000)
    for cell in ("x" * 5000, '"' + "x\n" * 5000 + '"'):
        with pytest.raises(DataError, match="longer than the limit"):
            read(save(f"label,text\na,{cell}\n"), TEXTS)


def test_one_column_keeps_its_commas_and_its_quoted_empty_cells(save, read):
    path = save('text\nHello, you\n\n""\nYes, no; maybe\n"a, b"\n')
    assert read(path, {"text": "string"}) == {"text": ["Hello, you", None, "Yes, no; maybe", "a, b"]}
    assert read(save("text\na, b\nc, d\n"), {"text": "raw"}) == {"text": ["a, b", "c, d"]}


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("ham,cheap", "data.csv, row 1,004, column 'price': 'cheap' is not a number"),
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
        ("label,price,price\na,1,2\n", "2 columns named 'price'"),
        (bytes(range(256)) * 4, r"data\.csv"),
    ],
)
def test_unusable_files_say_why(save, read, content, message):
    with pytest.raises(DataError, match=message):
        read(save(content), TYPES)
