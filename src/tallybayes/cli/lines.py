"""`predict --lines`: answering each line of standard input as it comes."""

import codecs
import io
import sys
from collections.abc import Iterator
from typing import cast

from tallybayes import kernels
from tallybayes.classifier.answers import Answers
from tallybayes.classifier.decisions import Decider
from tallybayes.errors import DataError
from tallybayes.options import TEXT
from tallybayes.serving.rows import Json, RowError, RowReader, parse_json

_BLOCK_BYTES = 1 << 18
MOST_LINE_CHARACTERS = 64 << 20
_UNDECODABLE = "\udfff"  # half of a surrogate pair, which no decoded text holds

codecs.register_error("tallybayes.mark", lambda error: (_UNDECODABLE, cast(UnicodeDecodeError, error).end))


def answered_lines(decider: Decider, encoding: str | None) -> Iterator[tuple[Answers, list[str]]]:
    """Yield the answers to whichever lines have arrived, with those lines.

    A line is a text or, for any other model, a row in JSON. Every line before a faulty one is answered.
    """
    kernels.compile_in_background()
    reader = RowReader(decider.classifier.settings)
    is_text = decider.classifier.settings.schema.input == TEXT
    done = 0
    codec = codecs.lookup(encoding or "utf-8").name
    for lines in _arriving_lines("utf-8-sig" if codec == "utf-8" else codec):
        fault = None
        while lines:
            try:
                rows = [_row(at, line, is_text, encoding) for at, line in enumerate(lines)]
                answers = reader.apply(decider.answers, rows)
            except RowError as error:
                fault = error
                lines = lines[: error.row]
            else:
                decider.advance()
                yield answers, lines
                break
        if fault:
            raise DataError(fault.at(f"standard input, line {done + fault.row + 1}"))
        done += len(lines)


def _row(at: int, line: str, is_text: bool, encoding: str | None) -> Json:
    if _UNDECODABLE in line:
        raise RowError(at, None, f"it is not {encoding or 'UTF-8'}: give --encoding")
    if is_text:
        return line
    try:
        return parse_json(line) if line.strip() else {}
    except DataError as error:
        raise RowError(at, None, f"{error}. This model takes a row in JSON on each line") from None


def _arriving_lines(encoding: str) -> Iterator[list[str]]:
    """Yield all the whole lines that can be read without waiting: one if they are typed, many from a file."""
    stream = cast(io.BufferedReader, sys.stdin.buffer)
    decoder = codecs.getincrementaldecoder(encoding)("tallybayes.mark")
    unfinished = io.StringIO()
    while block := stream.read1(_BLOCK_BYTES):
        finished, newline, rest = decoder.decode(block).rpartition("\n")
        if newline:
            yield [line.removesuffix("\r") for line in (unfinished.getvalue() + finished).split("\n")]
            unfinished = io.StringIO()
        unfinished.write(rest)
        if unfinished.tell() > MOST_LINE_CHARACTERS:
            raise DataError(f"standard input has a line of over {MOST_LINE_CHARACTERS:,} characters")
    if last := unfinished.getvalue() + decoder.decode(b"", final=True):
        yield [last.removesuffix("\r")]
