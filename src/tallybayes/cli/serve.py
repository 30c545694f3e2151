"""`serve`."""

import argparse
import importlib

from tallybayes.cli import arguments as shared
from tallybayes.cli import deciding
from tallybayes.errors import MissingExtraError


def configure(parser: argparse.ArgumentParser) -> None:
    shared.add_model(parser)
    parser.add_argument(
        "--listen",
        default="127.0.0.1:8000",
        metavar="[IP:]PORT",
        help="where to listen (default: %(default)s)",
    )
    parser.add_argument(
        "--allow-host",
        metavar="NAME",
        action="append",
        default=[],
        help="a domain name that a proxy on this machine passes on; repeatable",
    )
    parser.add_argument(
        "--max-bytes",
        metavar="N",
        type=shared.positive,
        default=8 << 20,
        help="of a request's body (default: 8 MiB)",
    )
    parser.add_argument(
        "--timeout",
        metavar="SECONDS",
        type=shared.positive,
        default=30,
        help="for a body to arrive, and for open requests to finish on stopping (default: 30)",
    )
    parser.add_argument(
        "--warm-cache",
        action="store_true",
        help="only check the model and compile its loops, as in building an image",
    )
    deciding.add_decisions(parser, "deciding, unless a request says otherwise")
    shared.example(
        parser, run, "serve reviews.model --listen 8000", "serve intents.model --top 3 --max-error 0.05"
    )


def run(arguments: argparse.Namespace) -> None:
    try:
        for package in ("starlette", "uvicorn"):
            importlib.import_module(package)
    except ImportError:
        raise MissingExtraError("serve", "serve") from None
    from tallybayes.serving.server import serve, warm_cache

    rule = deciding.rule_of(arguments)
    if arguments.warm_cache:
        warm_cache(arguments.model, rule)
        return
    serve(
        arguments.model, rule, arguments.listen, arguments.max_bytes, arguments.timeout, arguments.allow_host
    )
