"""How the program starts and stops."""

import os
import shlex
import signal
import subprocess
import sys

import pytest
from cli.support import REVIEWS, refusal, run, start, without_compiling, write

from tallybayes.cli import COMMANDS, build_parser, console
from tallybayes.cli.completion import all_parsers
from tallybayes.io import streams

EVERY_HELP = """
import contextlib, sys
from tallybayes.cli import COMMANDS, main

for command in [[], *([name] for name in COMMANDS)]:
    with contextlib.suppress(SystemExit):
        main([*command, "--help"])
sys.exit(" ".join({"numpy", "numba", "sklearn", "pyarrow", "dask"} & set(sys.modules)) or 0)
"""
WITHOUT_DASK = """
import sys
sys.modules["dask"] = sys.modules["distributed"] = None
from tallybayes.cli import main

assert main(["train", sys.argv[1], "-o", "m"]) == 0 and "sklearn" not in sys.modules
sys.exit(main(["train", sys.argv[1], "-o", "m", "--scheduler", "unused"]))
"""
needs_full_device = pytest.mark.skipif(not os.path.exists("/dev/full"), reason="there is no /dev/full")


def python(*arguments):
    return subprocess.run([sys.executable, "-c", *arguments], capture_output=True, text=True)


def test_help_imports_nothing_heavy():
    done = python(EVERY_HELP)
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout.count("usage: tallybayes") == len(COMMANDS) + 1


def test_only_a_scheduler_needs_dask():
    done = python(WITHOUT_DASK, REVIEWS)
    assert done.stdout.startswith("Trained") and done.returncode == 1
    assert without_compiling(done.stderr).count("\n") == 1 and "needs tallybayes[dask]" in done.stderr


@pytest.mark.parametrize("name", [name for name in COMMANDS if name != "mail"])
def test_each_help_has_examples_that_parse(name):
    examples = run(name, "--help").out.partition("example:\n")[2].splitlines()
    assert examples
    for line in examples:
        program, *arguments = shlex.split(line.partition(" > ")[0])
        assert (program, arguments[0]) == ("tallybayes", name)
        build_parser([name]).parse_args(arguments)


def test_mail_commands_have_examples_too():
    commands = all_parsers(build_parser(["mail"]))
    mail = [own for own in commands if own.prog.startswith("tallybayes mail ")]
    assert mail and all("example" in own.format_help() for own in mail)


def test_bash_completes_commands_and_options():
    script = run("completion", "bash").out
    for typed, expected in [("tallybayes tr", "train"), ("tallybayes predict --flag", "--flag-novel")]:
        ask = (
            f"COMP_WORDS=({typed}); COMP_CWORD={typed.count(' ')}; _shtab_tallybayes; echo ${{COMPREPLY[@]}}"
        )
        done = subprocess.run(["bash"], input=f"{script}\n{ask}", capture_output=True, text=True)
        assert done.stdout.split() == [expected]


def test_long_work_shows_progress_on_stderr_only(reviews, monkeypatch):
    quiet = run("predict", reviews, REVIEWS)
    monkeypatch.setattr(console, "_PATIENCE", -1)
    monkeypatch.setattr(streams, "BLOCK_BYTES", 500)
    slow = run("predict", reviews, REVIEWS)
    assert slow.out == quiet.out and quiet.err == "" and "100%" in slow.err


@pytest.mark.parametrize(("stop", "status"), [(signal.SIGINT, 130), (signal.SIGTERM, 143)])
def test_a_signal_leaves_the_model_and_no_copy_of_the_input(reviews, tmp_path, stop, status):
    before, scratch = reviews.read_bytes(), tmp_path / "scratch"
    scratch.mkdir()
    process = start("learn", reviews, "-", env=os.environ | {"TMPDIR": str(scratch)})
    process.stdin.write("label,text\n" + "bad,more than a pipe holds\n" * 50_000)
    process.stdin.flush()
    assert list(scratch.iterdir())
    process.send_signal(stop)
    assert process.communicate() == ("", "tallybayes: interrupted\n")
    assert process.returncode == status
    assert reviews.read_bytes() == before and not list(scratch.iterdir())


@pytest.mark.parametrize("command", ["predict", "explain"])
def test_a_closed_pipe_ends_quietly(reviews, command):
    with start(command, reviews, write("d.csv", "text\n" + "cold\n" * 3000)) as process:
        process.stdout.readline()
        process.stdout.close()
        assert without_compiling(process.stderr.read()) == ""
    assert process.returncode == 141


@needs_full_device
@pytest.mark.parametrize("arguments", [["predict", REVIEWS], ["inspect"]], ids=lambda own: own[0])
def test_a_full_standard_output_gets_one_line(reviews, arguments):
    with open("/dev/full", "w") as full:
        process = start(arguments[0], reviews, *arguments[1:], stdout=full)
    assert without_compiling(process.communicate()[1]) == "tallybayes: No space left on device\n"
    assert process.returncode == 1


@needs_full_device
def test_a_full_output_file_is_named(reviews):
    for arguments in (
        ["train", REVIEWS],
        ["predict", reviews, REVIEWS],
        ["predict", reviews, REVIEWS, "--output-format", "parquet"],
    ):
        assert refusal(*arguments, "-o", "/dev/full") == "tallybayes: /dev/full: No space left on device\n"


def test_only_the_first_run_says_that_it_is_compiling(tmp_path, monkeypatch):
    run("train", REVIEWS, "--model", "multinomial", "-o", tmp_path / "model")
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("TALLYBAYES_UNCOMPILED_STEPS", "0")
    first, second = (start("inspect", tmp_path / "model").communicate()[1] for _ in range(2))
    assert (first.count("compiling"), second) == (1, "")
