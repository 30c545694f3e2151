"""python -m benchmarks [SECTION...] prints Markdown tables: of every section, unless some are named."""

import compileall
import importlib
import os
import sys
import tempfile
from pathlib import Path
from unittest.mock import patch

import tallybayes
from benchmarks.inputs import DATA

SECTIONS = (
    "text",
    "arrays",
    "accuracy",
    "robustness",
    "few_labels",
    "few_labels_speed",
    "tuning",
    "methods",
    "sequences_and_sets",
    "commands",
    "files",
    "serving",
    "decisions",
    "scale",
    "cluster",
    "mail_accuracy",
    "mail_speed",
)


def main(sections: list[str]) -> None:
    if unknown := set(sections) - set(SECTIONS):
        sys.exit(f"there is no section {unknown.pop()!r}; the sections are {', '.join(SECTIONS)}")
    if not DATA.is_dir():
        sys.exit(f"the data sets are not in {DATA}: set TALLYBAYES_DATA, as docs/benchmarks.md describes")
    compileall.compile_dir(Path(tallybayes.__file__).parent, quiet=1)  # as an installer does
    for section in sections or SECTIONS:
        # Starting a Dask cluster limits threads through this process's environment.
        with tempfile.TemporaryDirectory() as folder, patch.dict(os.environ):
            for title, rows in importlib.import_module(f"benchmarks.{section}").tables(Path(folder)):
                lines = [f"| {' | '.join(row)} |" for row in (rows[0], ["---"] * len(rows[0]), *rows[1:])]
                print(f"### {title}", "", *lines, "", sep="\n", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
