"""What a user asks for. Fitting turns it into settings."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

from tallybayes.errors import TallyBayesError

Value = str | int | float | bool
Priors = tuple[float, ...] | tuple[tuple[Value, float], ...]  # in the order of the classes, or by label

TEXT = "text"
TABLE = "table"
MATRIX = "matrix"
EVENT_MODELS = ("multinomial", "bernoulli", "complement")
KINDS = ("auto", *EVENT_MODELS, "categorical", "gaussian", "gda", "qda")
COLUMN_KINDS = ("number", "category", "date", "text", "identifier")
BINNINGS = ("quantile", "uniform")
MAX_NGRAMS = 8
MAX_BINS = 10_000
MAX_CODES = 1_000_000


@dataclass(frozen=True)
class Options:
    input: str
    kind: str = "auto"
    alpha: float | tuple[float, ...] = 1.0
    priors: Priors | None = None
    prior_alpha: float = 0.0
    fit_prior: bool = True
    # Text
    ngrams: int = 1
    binary: bool = False
    vocabulary: tuple[str | int, ...] | None = None
    hash_slots: int | None = None
    # Tables
    columns: tuple[tuple[str, str], ...] | None = None
    bins: int | tuple[tuple[str, int | tuple[float, ...]], ...] | None = None
    binning: str = "quantile"
    # Gaussians
    shrinkage: float = 0.0
    var_smoothing: float = 1e-9
    n_components: int | None = None
    # Matrices of counts or categories
    force_alpha: bool = True
    binarize: float | None = 0.0
    norm: bool = False
    categories: tuple[tuple[Value, ...], ...] | None = None
    min_categories: int | tuple[int, ...] | None = None

    @classmethod
    def of(cls, input: str, **given: Any) -> "Options":
        """From arguments as users write them, checked."""
        return cls(input, **{name: _CHECKS[name](value, name) for name, value in given.items()})

    def argument(self, name: str) -> Any:
        """A field as a user would have written it."""
        value = getattr(self, name)
        if not isinstance(value, tuple):
            return value
        by_name = name in ("columns", "bins") or (name == "priors" and isinstance(value[0], tuple))
        return dict(value) if by_name else list(value)


def choice(value: Any, name: str, choices: tuple[str, ...]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise TallyBayesError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")
    return value


def _amount(value: Any, name: str) -> float:
    if not (type(value) is float or isinstance(value, Real)) or not 0 <= float(value) < 1e100:
        raise TallyBayesError(f"{name} must be a finite number, 0 or more, not {value!r}")
    return float(value)


def _number(value: Any, name: str) -> float:
    if not isinstance(value, Real) or not math.isfinite(value):
        raise TallyBayesError(f"{name} must be a finite number, not {value!r}")
    return float(value)


def _whole(value: Any, name: str, least: int = 1, most: int = 2**31) -> int:
    if not isinstance(value, Integral) or not least <= int(value) <= most:
        raise TallyBayesError(f"{name} must be a whole number from {least} to {most:,}, not {value!r}")
    return int(value)


def _flag(value: Any, name: str) -> bool:
    if not isinstance(value, Integral) and type(value).__name__ != "bool":
        raise TallyBayesError(f"{name} must be True or False, not {value!r}")
    return bool(value)


def _is_many(value: Any) -> bool:
    return hasattr(value, "__iter__") and not isinstance(value, str | bytes) and getattr(value, "ndim", 1) > 0


def _many(value: Any, name: str) -> Iterable[Any]:
    if not _is_many(value):
        raise TallyBayesError(f"{name} must be a list, not {value!r}")
    return (item.item() if getattr(item, "ndim", 1) == 0 else item for item in value)


def _by_name(value: Any, name: str) -> list[tuple[str, Any]]:
    if not isinstance(value, Mapping):
        raise TallyBayesError(f"{name} must be a dict by column name, not {value!r}")
    return [(str(column), item) for column, item in value.items()]


def _alpha(value: Any, name: str) -> float | tuple[float, ...]:
    return tuple(_amount(item, name) for item in value) if _is_many(value) else _amount(value, name)


def _priors(value: Any, name: str) -> Priors:
    shares = [
        _amount(share, name) for share in _many(value.values() if isinstance(value, Mapping) else value, name)
    ]
    if not math.isclose(sum(shares), 1.0, abs_tol=1e-5):
        raise TallyBayesError(f"the priors must sum to 1, but they sum to {sum(shares):g}")
    return (
        tuple(zip(_many(value, name), shares, strict=True)) if isinstance(value, Mapping) else tuple(shares)
    )


def _vocabulary(value: Any, name: str) -> tuple[str | int, ...]:
    terms = tuple(_many(value, name))
    if not terms or not all(isinstance(term, str | int) for term in terms):
        raise TallyBayesError(f"{name} must be a list of words or word numbers, with at least one")
    return tuple(sorted(terms, key=str)) if isinstance(value, set | frozenset) else terms


def _bins(value: Any, name: str) -> Any:
    def for_column(column: str, bins: Any) -> Any:
        if not _is_many(bins):
            return _whole(bins, f"{name} of {column!r}", 2, MAX_BINS)
        edges = tuple(_number(_days(edge), f"an edge of {column!r}") for edge in bins)
        if not edges or list(edges) != sorted(set(edges)):
            raise TallyBayesError(f"the edges of {column!r} must be one or more numbers in increasing order")
        return edges

    if isinstance(value, Integral):
        return _whole(value, name, 2, MAX_BINS)
    return tuple((column, for_column(column, bins)) for column, bins in _by_name(value, name))


def _days(edge: Any) -> Any:
    """A date, as the days since 1970 that date columns are binned by."""
    if isinstance(edge, Real):
        return edge
    import numpy as np

    try:
        return float((np.datetime64(edge, "us") - np.datetime64(0, "us")) / np.timedelta64(1, "D"))
    except ValueError:
        return edge


def _categories(value: Any, name: str) -> tuple[tuple[Value, ...], ...]:
    from tallybayes.data.levels import plain_value

    columns = [dict.fromkeys(map(plain_value, _many(column, name))) for column in _many(value, name)]
    return tuple(tuple(level for level in column if level is not None) for column in columns)


def _min_categories(value: Any, name: str) -> int | tuple[int, ...]:
    if _is_many(value):
        return tuple(_whole(item, name, most=MAX_CODES) for item in value)
    return _whole(value, name, most=MAX_CODES)


def _optional(check: Any) -> Any:
    return lambda value, name: None if value is None else check(value, name)


_CHECKS: dict[str, Any] = {
    "kind": lambda value, name: choice(value, name, KINDS),
    "alpha": _alpha,
    "priors": _optional(_priors),
    "prior_alpha": _amount,
    "fit_prior": _flag,
    "ngrams": lambda value, name: _whole(value, name, most=MAX_NGRAMS),
    "binary": _flag,
    "vocabulary": _optional(_vocabulary),
    "hash_slots": _optional(_whole),
    "columns": _optional(
        lambda value, name: tuple(
            (column, choice(kind, f"the kind of {column!r}", COLUMN_KINDS))
            for column, kind in _by_name(value, name)
        )
    ),
    "bins": _optional(_bins),
    "binning": lambda value, name: choice(value, name, BINNINGS),
    "shrinkage": _amount,
    "var_smoothing": _amount,
    "n_components": _optional(_whole),
    "force_alpha": _flag,
    "binarize": _optional(_number),
    "norm": _flag,
    "categories": _optional(_categories),
    "min_categories": _optional(_min_categories),
}
