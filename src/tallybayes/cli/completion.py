import argparse

from tallybayes.cli import arguments as shared
from tallybayes.cli import build_parser

_PATHS = ("FILE", "PATH", "DATA", "MODEL")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("shell", choices=("bash", "zsh", "tcsh"), help="the shell to complete in")
    shared.example(parser, run, "completion bash > ~/.local/share/bash-completion/completions/tallybayes")


def run(arguments: argparse.Namespace) -> None:
    import shtab

    parser = build_parser()
    for command in all_parsers(parser):
        for action in command._actions:
            if action.metavar in _PATHS:
                vars(action)["complete"] = shtab.FILE
    print(shtab.complete(parser, arguments.shell))


def all_parsers(parser: argparse.ArgumentParser) -> list[argparse.ArgumentParser]:
    groups = [action.choices for action in parser._actions if isinstance(action, argparse._SubParsersAction)]
    return [
        parser,
        *(nested for group in groups for command in group.values() for nested in all_parsers(command)),
    ]
