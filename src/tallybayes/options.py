"""What a user asks for. Fitting turns it into settings."""

import math
import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, fields
from functools import partial
from numbers import Integral, Real
from typing import Any, TypeGuard

from tallybayes.errors import TallyBayesError
from tallybayes.records import UNSTORED, require, stored

Check = Callable[[object, str], object]  # from an argument and its name, to the option's value
Value = str | int | float | bool
Priors = tuple[float, ...] | tuple[tuple[Value, float], ...]  # in the order of the classes, or by label

TEXT = "text"
TABLE = "table"
MATRIX = "matrix"
EVENT_MODELS = ("multinomial", "bernoulli", "complement")
KINDS = ("auto", *EVENT_MODELS, "categorical", "gaussian", "gda", "qda")
COLUMN_KINDS = ("number", "category", "date", "text", "vector", "identifier")
BINNINGS = ("quantile", "uniform")
MAX_NGRAMS = 8
MAX_BINS = 10_000
MAX_CODES = 1_000_000


def choice(value: object, name: str, choices: tuple[str, ...]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise TallyBayesError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")
    return value


def _amount(value: object, name: str) -> float:
    if not (type(value) is float or isinstance(value, Real)) or not 0 <= float(value) < 1e100:
        raise TallyBayesError(f"{name} must be a finite number, 0 or more, not {value!r}")
    return float(value)


def _number(value: object, name: str) -> float:
    if not isinstance(value, Real) or not math.isfinite(value):
        raise TallyBayesError(f"{name} must be a finite number, not {value!r}")
    return float(value)


def _whole(value: object, name: str, least: int = 1, most: int = 2**31) -> int:
    if not isinstance(value, Integral) or not least <= int(value) <= most:
        raise TallyBayesError(f"{name} must be a whole number from {least} to {most:,}, not {value!r}")
    return int(value)


def _flag(value: object, name: str) -> bool:
    if not isinstance(value, Integral) and type(value).__name__ != "bool":
        raise TallyBayesError(f"{name} must be True or False, not {value!r}")
    return bool(value)


def _is_many(value: object) -> TypeGuard[Iterable[Any]]:
    return hasattr(value, "__iter__") and not isinstance(value, str | bytes) and getattr(value, "ndim", 1) > 0


def _many(value: object, name: str) -> Iterable[Any]:
    if not _is_many(value):
        raise TallyBayesError(f"{name} must be a list, not {value!r}")
    return (item.item() if getattr(item, "ndim", 1) == 0 else item for item in value)


def _by_name(value: object, name: str) -> list[tuple[str, object]]:
    if not isinstance(value, Mapping):
        raise TallyBayesError(f"{name} must be a dict by column name, not {value!r}")
    return [(str(column), item) for column, item in value.items()]


def _alpha(value: object, name: str) -> float | tuple[float, ...]:
    return tuple(_amount(item, name) for item in value) if _is_many(value) else _amount(value, name)


def _priors(value: object, name: str) -> Priors:
    shares = [
        _amount(share, name) for share in _many(value.values() if isinstance(value, Mapping) else value, name)
    ]
    if not math.isclose(sum(shares), 1.0, abs_tol=1e-5):
        raise TallyBayesError(f"the priors must sum to 1, but they sum to {sum(shares):g}")
    return (
        tuple(zip(_many(value, name), shares, strict=True)) if isinstance(value, Mapping) else tuple(shares)
    )


def _vocabulary(value: object, name: str) -> tuple[str | int, ...]:
    terms = tuple(_many(value, name))
    if not terms or not all(isinstance(term, str | int) for term in terms):
        raise TallyBayesError(f"{name} must be a list of words or word numbers, with at least one")
    return tuple(sorted(terms, key=str)) if isinstance(value, set | frozenset) else terms


def _bins(value: object, name: str) -> object:
    def for_column(column: str, bins: object) -> int | tuple[float, ...]:
        if not _is_many(bins):
            return _whole(bins, f"{name} of {column!r}", 2, MAX_BINS)
        edges = tuple(_number(_days(edge), f"an edge of {column!r}") for edge in bins)
        if not edges or list(edges) != sorted(set(edges)):
            raise TallyBayesError(f"the edges of {column!r} must be one or more numbers in increasing order")
        return edges

    if isinstance(value, Integral):
        return _whole(value, name, 2, MAX_BINS)
    return tuple((column, for_column(column, bins)) for column, bins in _by_name(value, name))


def _days(edge: Any) -> object:
    """A date, as the days since 1970 that date columns are binned by."""
    if isinstance(edge, Real):
        return edge
    import numpy as np

    try:
        return float((np.datetime64(edge, "us") - np.datetime64(0, "us")) / np.timedelta64(1, "D"))
    except ValueError:
        return edge


def _categories(value: object, name: str) -> tuple[tuple[Value, ...], ...]:
    from tallybayes.data.levels import plain_value

    columns = [dict.fromkeys(map(plain_value, _many(column, name))) for column in _many(value, name)]
    return tuple(tuple(level for level in column if level is not None) for column in columns)


def _min_categories(value: object, name: str) -> int | tuple[int, ...]:
    if _is_many(value):
        return tuple(_whole(item, name, most=MAX_CODES) for item in value)
    return _whole(value, name, most=MAX_CODES)


def _columns(value: object, name: str) -> tuple[tuple[str, str], ...]:
    given = _by_name(value, name)
    return tuple((column, choice(kind, f"the kind of {column!r}", COLUMN_KINDS)) for column, kind in given)


def _share(value: object, name: str) -> float:
    if (share := _amount(value, name)) > 1:
        raise TallyBayesError(f"{name} must be from 0 to 1, not {value!r}")
    return share


def _shrinkage(value: object, name: str) -> float | str:
    if isinstance(value, str) and value != "auto":
        raise TallyBayesError(f"{name} must be a number of rows or 'auto', not {value!r}")
    return value if isinstance(value, str) else _amount(value, name)


def _shrinkage_share(value: object, name: str) -> float | str:
    return "auto" if value == "auto" else _share(value, "shrinkage")


def _threshold(value: object, name: str) -> float | None:
    return None if value is None else _number(value, name)


@stored("encoder_object", given=UNSTORED)
@dataclass(frozen=True)
class EncoderObject:
    """A sentence encoder that was given as an object, of which a file holds only the class's name."""

    name: str
    given: object = field(default=None, compare=False, repr=False)


def _encoder(value: object, name: str) -> str | EncoderObject:
    value = os.fspath(value) if isinstance(value, os.PathLike) else value
    if value and isinstance(value, str | EncoderObject):
        return value
    if isinstance(value, str | type) or not callable(getattr(value, "encode", None)):
        raise TallyBayesError(
            f"{name} must be a Hugging Face name, a folder, or an object with encode(texts), not {value!r:.60}"
        )
    return EncoderObject(type(value).__name__, value)


def _counting(default: object, check: Check) -> Any:
    """Declare an option that shapes the tally, so that changing it needs a new fit."""
    return field(default=default, metadata={"check": check, "counts": True})


def _scoring(default: object, check: Check) -> Any:
    """Declare an option that only turns the tally into parameters."""
    return field(default=default, metadata={"check": check, "counts": False})


@stored("options")
@dataclass(frozen=True)
class Options:
    """What a user asks for. An option whose default is None may always be None."""

    input: str
    kind: str = _counting("auto", partial(choice, choices=KINDS))
    alpha: float | tuple[float, ...] = _scoring(1.0, _alpha)
    priors: Priors | None = _scoring(None, _priors)
    prior_alpha: float = _scoring(0.0, _amount)
    fit_prior: bool = _scoring(True, _flag)
    # Text
    ngrams: int = _counting(1, partial(_whole, most=MAX_NGRAMS))
    binary: bool = _counting(False, _flag)
    vocabulary: tuple[str | int, ...] | None = _counting(None, _vocabulary)
    hash_slots: int | None = _counting(None, _whole)
    encoder: str | EncoderObject | None = _counting(None, _encoder)
    # Tables
    columns: tuple[tuple[str, str], ...] | None = _counting(None, _columns)
    bins: int | tuple[tuple[str, int | tuple[float, ...]], ...] | None = _counting(None, _bins)
    binning: str = _counting("quantile", partial(choice, choices=BINNINGS))
    # Gaussians
    shrinkage: float | str = _scoring(0.0, _shrinkage)
    var_smoothing: float = _scoring(1e-9, _amount)
    n_components: int | None = _scoring(None, _whole)
    # LinearDiscriminantAnalysis and QuadraticDiscriminantAnalysis, which alone have a solver
    solver: str | None = _counting(None, partial(choice, choices=("svd", "lsqr", "eigen")))
    shrinkage_share: float | str = _scoring(0.0, _shrinkage_share)
    reg_param: float = _scoring(0.0, _share)
    store_covariance: bool = _scoring(False, _flag)
    tol: float = _scoring(1e-4, _amount)
    # Matrices of counts or categories
    force_alpha: bool = _scoring(True, _flag)
    binarize: float | None = _counting(0.0, _threshold)
    norm: bool = _scoring(False, _flag)
    categories: tuple[tuple[Value, ...], ...] | None = _counting(None, _categories)
    min_categories: int | tuple[int, ...] | None = _counting(None, _min_categories)

    @classmethod
    def of(cls, input: str, **given: object) -> Options:
        """Check arguments as users write them."""
        for name, value in given.items():
            option = cls.__dataclass_fields__[name]
            if value is not None or option.default is not None:
                given[name] = option.metadata["check"](value, name)
        return cls(input, **given)  # type: ignore[arg-type]

    def argument(self, name: str) -> Any:
        """Return a field as a user would have written it."""
        value = getattr(self, name)
        if isinstance(value, EncoderObject) and value.given is not None:
            return value.given
        if not isinstance(value, tuple):
            return value
        by_name = name in ("columns", "bins") or (name == "priors" and isinstance(value[0], tuple))
        return dict(value) if by_name else list(value)

    def counting_difference(self, other: Options) -> str | None:
        """Name the first option by which the two would count differently."""
        counting = (option.name for option in fields(self) if option.metadata.get("counts", True))
        return next((name for name in counting if getattr(self, name) != getattr(other, name)), None)

    @property
    def scalar_alpha(self) -> float:
        """The smoothing, for a model that has the same for every feature."""
        if isinstance(self.alpha, tuple):
            raise TallyBayesError("alpha must be one number for this model")
        return self.alpha if self.force_alpha else max(self.alpha, 1e-10)

    def validate(self) -> None:
        given = {option.name: self.argument(option.name) for option in fields(self)[1:]}
        require(Options.of(self.input, **given) == self, "the options are not valid")


def per_column[Item](values: tuple[Item, ...], width: int, name: str) -> tuple[Item, ...]:
    """Check that an option has an entry for each column."""
    if len(values) != width:
        raise TallyBayesError(f"{name} has {len(values)} entries, but X has {width} columns")
    return values
