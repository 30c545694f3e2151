"""The spam filter beside bogofilter: python -m benchmarks.mail [accuracy] [speed]"""

import shutil
import sys
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path

from benchmarks import mail_accuracy, mail_corpora, mail_speed

_SECTIONS = {"accuracy": mail_accuracy.tables, "speed": mail_speed.tables}


def main(sections: Iterable[str] = _SECTIONS) -> None:
    mail_corpora.require()
    if not shutil.which("bogofilter"):
        sys.exit("bogofilter is not installed: on Debian, install bogofilter-bdb")
    for section in sections:
        if section not in _SECTIONS:
            sys.exit(f"the sections are {' and '.join(_SECTIONS)}, not {section}")
        with tempfile.TemporaryDirectory() as folder:
            for title, rows in _SECTIONS[section](Path(folder)):
                _print_table(title, rows)


def _print_table(title: str, rows: Sequence[Sequence[str]]) -> None:
    lines = [f"| {' | '.join(row)} |" for row in (rows[0], ["---"] * len(rows[0]), *rows[1:])]
    print(f"### {title}", "", *lines, "", sep="\n", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:] or _SECTIONS)
