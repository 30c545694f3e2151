"""The command line. A command's module is imported only when it is chosen, so that starting is quick."""

import argparse
import gc
import importlib
import io
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext, suppress

from tallybayes import __version__, kernels
from tallybayes.errors import MissingExtraError, TallyBayesError
from tallybayes.io.errors import ReadError

COMMANDS = {
    "train": "fit a model to labelled data",
    "predict": "classify rows or texts",
    "evaluate": "measure a model on labelled data",
    "explain": "show the evidence behind predictions",
    "serve": "answer predictions over HTTP",
    "inspect": "describe a model",
    "learn": "add labelled rows to a model",
    "suggest": "choose the rows most worth labelling",
    "forget": "take learnt rows out of a model",
    "merge": "add models together",
    "retune": "fit a self-tuned model's weights again",
    "compact": "make a small model that only predicts and explains",
    "sample": "draw new rows from a model",
    "compare": "cross-validate generative and discriminative models",
    "audit": "list the rows whose label is most likely wrong",
    "mail": "filter spam",
    "completion": "print a shell's completion script",
}
_COMPILING = "tallybayes: compiling its loops for this machine, once; later runs start sooner"
_EXAMPLE = """example:
  tallybayes train reviews.csv --label rating -o reviews.model
  tallybayes predict reviews.model --text "Cold, and an hour late"
"""
_INTERRUPTED = 130
_PIPE_CLOSED = 141
_TERMINATED = 143  # as a shell reports SIGINT, SIGPIPE and SIGTERM


class _Terminated(KeyboardInterrupt):
    pass


def build_parser(commands: list[str] | dict[str, str] = COMMANDS) -> argparse.ArgumentParser:
    """Only the given commands get their arguments."""
    layout = argparse.RawDescriptionHelpFormatter
    parser = argparse.ArgumentParser(
        prog="tallybayes",
        description="Fast, explainable classifiers for text, tables and mail.",
        epilog=_EXAMPLE,
        formatter_class=layout,
    )
    parser.add_argument("--version", action="version", version=f"tallybayes {__version__}")
    choices = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name, summary in COMMANDS.items():
        description = f"{summary[0].upper()}{summary[1:]}."
        command = choices.add_parser(name, help=summary, description=description, formatter_class=layout)
        if name in commands:
            importlib.import_module(f"tallybayes.cli.{name}").configure(command)
    return parser


def run() -> int:
    """As a whole process, whose settings are ours to choose."""
    # Arrow's own allocator keeps more memory, and is no quicker here.
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    gc.set_threshold(100_000)  # searching Numba's objects for garbage would take a third of a short run
    kernels.announce_compiling(lambda: print(_COMPILING, file=sys.stderr))
    try:
        return main()
    finally:
        gc.freeze()  # spares the last collection, over all of Numba


def main(argv: list[str] | None = None) -> int:
    argv = sys.argv[1:] if argv is None else argv
    try:
        arguments = build_parser(argv[:1]).parse_args(argv)
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="replace")  # a console may lack some of a text's characters
        # Mail has its own rules for signals.
        with nullcontext() if argv[0] == "mail" else _tidy_termination():
            status = arguments.run(arguments)
        sys.stdout.flush()
        return int(status or 0)
    except BrokenPipeError:
        _discard_output()
        return _PIPE_CLOSED
    except KeyboardInterrupt as stop:
        return _fail("interrupted", _TERMINATED if isinstance(stop, _Terminated) else _INTERRUPTED)
    except ReadError as error:
        return _fail(error.with_remedy(lambda option: "--" + option.replace("_", "-")))
    except (TallyBayesError, MissingExtraError) as error:
        return _fail(str(error))
    except MemoryError:
        return _fail("out of memory")
    except OSError as error:
        return _fail(
            f"{error.filename}: {error.strerror}" if error.filename else error.strerror or str(error)
        )


@contextmanager
def _tidy_termination() -> Iterator[None]:
    """SIGTERM unwinds as Ctrl-C does, so that drafts and copies of the input are removed."""

    def stop(*_: object) -> None:
        raise _Terminated

    with ExitStack() as stack:
        with suppress(ValueError):  # only the main thread may handle signals
            stack.callback(signal.signal, signal.SIGTERM, signal.signal(signal.SIGTERM, stop))
        yield


def _fail(message: str, status: int = 1) -> int:
    try:
        sys.stdout.flush()
    except OSError:
        _discard_output()
    print(f"tallybayes: {message}", file=sys.stderr)
    return status


def _discard_output() -> None:
    """Python flushes standard output as it exits, which would fail again, with a traceback."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
