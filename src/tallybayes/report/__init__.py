"""Pictures of a classifier, and the one-page HTML report. `tallybayes.plots` is the public face."""

import importlib

from tallybayes.errors import MissingExtraError


def require_extra(feature: str) -> None:
    try:
        for package in ("matplotlib", "jinja2"):
            importlib.import_module(package)
    except ImportError:
        raise MissingExtraError(feature, "plot") from None
