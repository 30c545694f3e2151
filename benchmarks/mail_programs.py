"""The two filters as programs, behind one interface."""

import os
import subprocess
from pathlib import Path

from benchmarks.measure import TALLYBAYES


class Ours:
    def __init__(self, folder: Path) -> None:
        self.store = folder / "mail.db"

    def command(self, name: str, *arguments: str | Path) -> list[str]:
        return [TALLYBAYES, "mail", name, "--db", str(self.store), *map(str, arguments)]

    def learn(self, folder: Path, spam: bool) -> None:
        run(self.command("learn", "--spam" if spam else "--ham", folder))

    def check(self, folder: Path) -> list[float]:
        """p(spam) for each file, in order of name."""
        return [float(line.split()[1]) for line in run(self.command("check", folder)).splitlines()]

    def filter(self, message: bytes) -> bytes:
        return run(self.command("filter"), message)


class Bogofilter:
    def __init__(self, folder: Path) -> None:
        self._command = ["bogofilter", "-C", "-d", str(folder)]

    def learn(self, folder: Path, spam: bool) -> None:
        self._run("-b", "-s" if spam else "-n", given=_listing(folder))

    def check(self, folder: Path) -> list[float]:
        return [
            float(line.split()[-1]) for line in self._run("-b", "-TT", given=_listing(folder)).splitlines()
        ]

    def filter(self, message: bytes) -> bytes:
        return self._run("-p", given=message)

    def check_one(self, message: bytes) -> float:
        return float(self._run("-TT", given=message))

    def _run(self, *options: str, given: bytes) -> bytes:
        return run([*self._command, "-e", *options], given)


def run(command: list[str], given: bytes = b"") -> bytes:
    return subprocess.run(command, input=given, stdout=subprocess.PIPE, check=True).stdout


def write_folder(folder: Path, messages: list[bytes]) -> Path:
    folder.mkdir(parents=True)
    for number, message in enumerate(messages):
        (folder / f"{number:06}").write_bytes(message)
    return folder


def _listing(folder: Path) -> bytes:
    return "".join(sorted(f"{entry.path}\n" for entry in os.scandir(folder))).encode()
