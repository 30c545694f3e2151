"""Arguments that several commands share."""

import argparse
import os
from collections.abc import Callable, Sequence
from typing import Any

from tallybayes.errors import TallyBayesError
from tallybayes.io.options import (
    DATE_ORDERS,
    DECIMAL_MARKS,
    FORMATS,
    NO_CONVENTIONS,
    OUTPUT_FORMATS,
    QUOTINGS,
    Conventions,
    ReadOptions,
)
from tallybayes.options import BINNINGS, COLUMN_KINDS, EVENT_MODELS, KINDS

# The models that read each option. Giving one to another model would silently do nothing.
_READ_BY = {
    "alpha": (*EVENT_MODELS, "categorical", "gaussian", "gda", "qda"),
    "ngrams": EVENT_MODELS,
    "binary": ("multinomial", "complement"),
    "shrinkage": ("gda", "qda"),
}
_MODEL_OPTIONS = (
    *_READ_BY,
    "kind",
    "vocabulary",
    "hash_slots",
    "encoder",
    "columns",
    "bins",
    "binning",
    "priors",
    "prior_alpha",
)


def example(
    parser: argparse.ArgumentParser, run: Callable[[argparse.Namespace], object], *lines: str
) -> None:
    parser.epilog = "example:" + "".join(f"\n  tallybayes {line}" for line in lines)
    parser.set_defaults(run=run)


def add_model(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a model file")


def add_encoder(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--encoder", metavar="NAME", help="where the model's sentence encoder is, if it has moved"
    )


def add_data(parser: argparse.ArgumentParser, or_text: bool = False) -> None:
    parser.add_argument(
        "data", metavar="DATA", nargs="*" if or_text else "+", help="files, folders, or - for standard input"
    )
    if or_text:
        parser.add_argument(
            "--text", action="append", help="a text in place of DATA, or - for standard input; repeatable"
        )
    group = parser.add_argument_group("reading data (each is detected unless given)")
    group.add_argument("--format", choices=FORMATS, help="the files' format")
    group.add_argument("--separator", metavar="CHARACTER", help="what parts a CSV file's cells, or 'tab'")
    group.add_argument("--quoting", choices=QUOTINGS, help="whether quotes enclose a CSV file's cells")
    group.add_argument("--encoding", metavar="NAME", help="the text's encoding, such as shift_jis")
    group.add_argument("--decimal", choices=DECIMAL_MARKS, metavar="MARK", help="the decimal mark: . or ,")
    group.add_argument("--date-order", choices=DATE_ORDERS, help="whether the day or the month comes first")
    group.add_argument(
        "--rename",
        metavar="OLD=NEW",
        action="append",
        default=[],
        type=_pair,
        help="read a column by another name; repeatable",
    )
    group.add_argument("--sheet", metavar="NAME", help="the workbook's sheet")
    group.add_argument("--header-row", metavar="N", type=int, help="the row that names the columns")
    parser.add_argument(
        "--strict", action="store_true", help="refuse the cells that would be read as missing"
    )


def add_columns(parser: argparse.ArgumentParser, label: bool = True, weight: bool = False) -> None:
    """For commands whose model already knows its columns."""
    if label:
        parser.add_argument("--label", metavar="COLUMN", help="the labels' column, if not the one trained on")
    if weight:
        parser.add_argument(
            "--weight",
            metavar="COLUMN",
            help="how many times each row counts, if not the one trained on; '' for once",
        )
    parser.add_argument(
        "--text-column", metavar="COLUMN", help="the texts' column, if not the one trained on"
    )


def add_json(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON")


def add_table_output(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-o", "--output", metavar="FILE", help="write .csv, .tsv, .jsonl or .parquet, not to stdout"
    )
    parser.add_argument("--output-format", choices=OUTPUT_FORMATS, help="whatever the file is called")
    parser.add_argument(
        "--json", dest="output_format", action="store_const", const="jsonl", help="write JSON Lines"
    )


def _shrinkage(text: str) -> float | str:
    try:
        return text if text == "auto" else float(text)
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is neither a number nor auto") from None


def add_model_options(parser: argparse.ArgumentParser, kinds: bool = True) -> None:
    group = parser.add_argument_group("the model")
    group.add_argument(
        "--column",
        dest="columns",
        metavar="NAME=KIND",
        action="append",
        type=_pair,
        help=f"a column's kind, one of {', '.join(COLUMN_KINDS)}; repeatable",
    )
    group.add_argument("--ignore", metavar="COLUMN", action="append", help="leave a column out; repeatable")
    if not kinds:
        return
    group.add_argument(
        "--model", dest="kind", choices=KINDS, metavar="KIND", help=f"{', '.join(KINDS)} (default: auto)"
    )
    group.add_argument(
        "--encoder", metavar="NAME", help="also read texts' meaning, by this Hugging Face model or folder"
    )
    group.add_argument("--alpha", type=float, help="a named model's smoothing (default: 1)")
    group.add_argument(
        "--ngrams", metavar="N", type=int, help="a named model's longest run of words (default: 1)"
    )
    group.add_argument("--binary", action="store_const", const=True, help="count a term once a text")
    group.add_argument("--vocabulary", metavar="FILE", help="the only words that count, one a line")
    group.add_argument(
        "--hash-slots", metavar="N", type=int, help="hash terms into N slots (default: only if huge)"
    )
    group.add_argument(
        "--shrinkage", metavar="ROWS", type=_shrinkage, help="pseudo-rows that steady a covariance, or auto"
    )
    group.add_argument(
        "--bins", action="append", help="N for all numbers, or NAME=N, or NAME=EDGE,EDGE,...; repeatable"
    )
    group.add_argument(
        "--binning", choices=BINNINGS, help="bins of equal share or equal width (default: quantile)"
    )
    group.add_argument(
        "--prior", dest="priors", metavar="CLASS=P", action="append", type=_pair, help="repeatable"
    )
    group.add_argument("--prior-alpha", metavar="ROWS", type=float, help="pseudo-rows in each class's prior")


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"expected a whole number above 0, not {text!r}")
    return int(text)


def probability(text: str) -> float:
    if not 0 <= float(text) <= 1:
        raise argparse.ArgumentTypeError(f"expected a number from 0 to 1, not {text!r}")
    return float(text)


def read_options(arguments: argparse.Namespace, conventions: Conventions = NO_CONVENTIONS) -> ReadOptions:
    given = {name: getattr(arguments, name) for name in ReadOptions.__annotations__ if name in arguments}
    return ReadOptions(**given, conventions=conventions)


def model_options(arguments: argparse.Namespace) -> dict[str, Any]:
    """Those that were given, as `Options.of` takes them."""
    given = {name: value for name in _MODEL_OPTIONS if (value := getattr(arguments, name, None)) is not None}
    for name, kinds in _READ_BY.items():
        if name in given and given.get("kind") not in kinds:
            raise TallyBayesError(f"--{name} needs --model {' or '.join(kinds)}")
    if "columns" in given or arguments.ignore:
        given["columns"] = dict(given.get("columns", ())) | dict.fromkeys(
            arguments.ignore or (), "identifier"
        )
    if "priors" in given:
        given["priors"] = {label: _number(share, "--prior") for label, share in given["priors"]}
    if "bins" in given:
        given["bins"] = _bins(given["bins"])
    if "vocabulary" in given:
        with open(given["vocabulary"], encoding="utf-8-sig", errors="replace") as file:
            given["vocabulary"] = file.read().splitlines()
    return given


def add_keep(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--keep", metavar="COLUMN", action="append", default=[], help="copy to the output; repeatable"
    )


def add_report(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--report", metavar="FILE.html", help="also write a page of figures, plots and examples"
    )


def check_report(path: str | None, inputs: Sequence[str | None]) -> None:
    """Before any long work."""
    if path is None:
        return
    from tallybayes.report import require_extra

    if path in ("", "-"):
        raise TallyBayesError("--report needs a file's name, such as report.html")
    check_output(path, ["/dev/stdin" if given == "-" else given for given in inputs])
    for folder in filter(os.path.isdir, filter(None, inputs)):
        if os.path.realpath(path).startswith(os.path.join(os.path.realpath(folder), "")):
            raise TallyBayesError(f"{path} is inside the input {folder}: write to another folder")
    if os.path.isfile(path) and os.path.getsize(path) and not path.lower().endswith((".html", ".htm")):
        with open(path, "rb") as file:
            if not file.read(20).lower().startswith(b"<!doctype html"):
                raise TallyBayesError(f"{path} exists and is not a web page: name another file for --report")
    require_extra("--report")


def check_output(path: str | None, inputs: Sequence[str | None], of_model: bool = False) -> None:
    """Before any long work, and so that a slip can't overwrite the data or a model."""
    from tallybayes.classifier.archive import is_archive

    if path is None or path == "-":
        return
    if os.path.isdir(path):
        raise TallyBayesError(f"{path} is a folder: name a file to write")
    if not os.path.isdir(folder := os.path.dirname(path) or "."):
        raise TallyBayesError(f"{path} can't be written: there is no folder {folder}")
    if os.path.isfile(path) and any(
        given and os.path.isfile(given) and os.path.samefile(given, path) for given in inputs
    ):
        raise TallyBayesError(f"{path} is also an input: write to another file")
    if os.path.isfile(path) and os.path.getsize(path) and os.access(path, os.R_OK):
        with open(path, "rb") as file:
            is_model = is_archive(file) or (of_model and path.endswith(".model"))
        if is_model != of_model:
            raise TallyBayesError(
                f"{path} exists and is {'a' if is_model else 'not a'} model: remove it, or write to another file"
            )


def check_model_output(path: str, inputs: Sequence[str | None]) -> None:
    if path == "-":
        raise TallyBayesError("a model can't go to standard output: name a file to write")
    check_output(path, inputs, of_model=True)


def _pair(text: str) -> tuple[str, str]:
    name, equals, value = text.rpartition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"expected a name, = and a value, not {text!r}")
    return name, value


def _number(text: str, flag: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise TallyBayesError(f"{flag} needs a number, not {text!r}") from None


def _bins(given: list[str]) -> object:
    if len(given) == 1 and given[0].isdecimal():
        return int(given[0])
    if not all("=" in entry for entry in given):
        raise TallyBayesError(
            "--bins takes one number for all columns, or NAME=N or NAME=EDGE,EDGE,... for each"
        )
    return {
        name: int(value) if value.isdecimal() else [_edge(edge) for edge in value.split(",") if edge]
        for name, value in map(_pair, given)
    }


def _edge(text: str) -> float | str:
    return text if text.count("-") == 2 and text[0] != "-" else _number(text, "--bins")  # a date, or a number


def add_scheduler(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--scheduler",
        metavar="ADDRESS",
        help="share the work among a Dask cluster's workers, which must see DATA",
    )


def check_scheduler(arguments: argparse.Namespace) -> None:
    for path in arguments.data if arguments.scheduler else ():
        if path == "-" or (os.path.exists(path) and not (os.path.isfile(path) or os.path.isdir(path))):
            raise TallyBayesError("workers can't read standard input or a pipe: with --scheduler, give files")
