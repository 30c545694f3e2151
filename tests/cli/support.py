"""Running commands, in this process unless a real one is the point."""

import csv
import io
import json
import subprocess
import sys
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import pandas as pd
from cases import EXAMPLES

from tallybayes.cli import main

REVIEWS, REVIEWS_TEST, TICKETS = (EXAMPLES / f"{name}.csv" for name in ("reviews", "reviews-test", "tickets"))
COMMAND = [sys.executable, "-m", "tallybayes"]


class Output(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    @property
    def records(self):
        return list(map(json.loads, self.out.splitlines()))

    @property
    def rows(self):
        return list(csv.DictReader(io.StringIO(self.out)))


def attempt(*arguments, stdin=b""):
    out, err = io.TextIOWrapper(io.BytesIO(), "utf-8"), io.StringIO()
    with (
        mock.patch("sys.stdin", io.TextIOWrapper(io.BytesIO(stdin), "utf-8")),
        redirect_stdout(out),
        redirect_stderr(err),
    ):
        try:
            status = main(list(map(str, arguments)))
        except SystemExit as stop:
            status = stop.code
    out.flush()
    return Output(status, out.buffer.getvalue().decode(), err.getvalue())


def run(*arguments, stdin=b""):
    output = attempt(*arguments, stdin=stdin)
    assert output.status == 0, output.err
    return output


def refusal(*arguments, stdin=b""):
    """The one line of a command that must fail."""
    output = attempt(*arguments, stdin=stdin)
    assert output.status == 1
    assert output.err.startswith("tallybayes: ") and output.err.count("\n") == 1, output.err
    return output.err


def start(*arguments, **options):
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    return subprocess.Popen([*COMMAND, *map(str, arguments)], text=True, **pipes | options)


def without_compiling(err):
    return "".join(line for line in err.splitlines(keepends=True) if "compiling its loops" not in line)


def write(name, content):
    path = Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def predictions(model, *arguments):
    return pd.read_csv(io.StringIO(run("predict", model, *arguments).out))


def assert_same_models(first, second, data, tolerance=1e-9):
    classes = [run("inspect", model, "--json").json["classes"] for model in (first, second)]
    assert classes[0] == classes[1]
    pd.testing.assert_frame_equal(predictions(first, data), predictions(second, data), atol=tolerance, rtol=0)
