"""Settings to JSON's types and back. Reading runs no code, and checks every value against its annotation."""

import dataclasses
import importlib
import math
import pkgutil
import types
import typing
from collections.abc import Callable, Mapping
from functools import cache
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import numpy as np


UNSTORED = ""
_TAG = "type"
_ARRAY = "array"
_PACKAGES = ("encoders", "models", "data")  # where a stored class may be, if it is not imported yet
_classes: dict[str, type] = {}
_names: dict[type, tuple[str, dict[str, str]]] = {}


def stored[Record: type](name: str, /, **renamed: str) -> Callable[[Record], Record]:
    """Register a frozen dataclass or named tuple under its name in model files.

    A field is stored under its own name, unless `renamed` maps it to the name that files have for it, or to
    `UNSTORED`, which leaves it to its default on loading.
    If the class has a `validate` method, loading calls it.
    """

    def register(record: Record) -> Record:
        fields: list[str] = getattr(record, "_fields", None) or [
            member.name for member in dataclasses.fields(record)
        ]
        _classes[name] = record
        keys = {field: renamed.get(field, field) for field in fields}
        _names[record] = name, {field: key for field, key in keys.items() if key != UNSTORED}
        return record

    return register


def require(condition: object, problem: str) -> None:
    """Refuse what a model file holds, unless `condition` is true."""
    if not condition:
        raise ValueError(problem)


class FixedArray:
    """An array among settings: it compares by content, and has a member of its own in a model file."""

    def __init__(self, values: np.ndarray) -> None:
        self.values = values

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, FixedArray)
            and self.values.shape == other.values.shape
            and bool((self.values == other.values).all())
        )

    def __hash__(self) -> int:
        return hash(self.values.shape)


def to_plain(value: object, arrays: dict[str, np.ndarray]) -> object:
    """Convert a record to what JSON can hold, adding its fixed arrays to `arrays`."""
    if type(value) in _names:
        name, fields = _names[type(value)]
        return {_TAG: name} | {key: to_plain(getattr(value, field), arrays) for field, key in fields.items()}
    if isinstance(value, FixedArray):
        key = f"fixed/{len(arrays)}"
        arrays[key] = value.values
        return {_ARRAY: key}
    if dataclasses.is_dataclass(value) or hasattr(value, "_fields"):
        raise TypeError(f"{type(value).__name__} has no stored name: decorate it with `stored`")
    return [to_plain(item, arrays) for item in value] if isinstance(value, tuple | list) else value


def from_plain(plain: Any, annotation: Any, arrays: Mapping[str, np.ndarray]) -> Any:
    """Build a value of the annotated type, or raise ValueError."""
    origin = typing.get_origin(annotation)
    members = typing.get_args(annotation)
    if origin is None and annotation in (str, int, float, bool, types.NoneType):
        fits = type(plain) is annotation or (annotation is float and type(plain) is int)
        if fits and (type(plain) is not float or math.isfinite(plain)):
            return float(plain) if annotation is float else plain
    elif origin is typing.Union:
        if type(plain) in members:
            return from_plain(plain, type(plain), arrays)
        for member in members:
            try:
                return from_plain(plain, member, arrays)
            except ValueError:
                if isinstance(plain, dict) and member is _classes.get(plain.get(_TAG, "")):
                    raise
    elif origin is tuple:
        if isinstance(plain, list):
            members = members[:1] * len(plain) if members[-1] is ... else members
            return tuple(
                from_plain(item, member, arrays) for item, member in zip(plain, members, strict=True)
            )
    elif isinstance(plain, dict):
        if annotation is FixedArray:
            values = arrays[plain[_ARRAY]]
            require((abs(values) < math.inf).all(), "a fixed array is not finite")
            return FixedArray(values)
        record = _class_named(plain[_TAG])
        if issubclass(record, origin or annotation):
            return _build(record, plain, arrays)
    raise ValueError(f"a setting has the wrong form: {plain!r:.60}")


def _build(record: type, plain: dict[str, object], arrays: Mapping[str, np.ndarray]) -> object:
    name, fields = _names[record]
    require(plain.keys() <= {_TAG, *fields.values()}, f"the {name} has an unknown setting")
    hints = _hints(record)
    given = {
        field: from_plain(plain[key], hints[field], arrays) for field, key in fields.items() if key in plain
    }
    built = record(**given)
    if hasattr(built, "validate"):
        built.validate()
    return built


@cache
def _hints(record: type) -> dict[str, object]:
    return typing.get_type_hints(record)


def _class_named(name: str) -> type:
    """Find a registered class, importing only as many of our own modules as it takes."""
    for package in _PACKAGES if name not in _classes else ():
        folders = importlib.import_module(f"tallybayes.{package}").__path__
        modules = [module.name for module in pkgutil.iter_modules(folders)]
        # A stored name usually starts with its module's, which spares importing the rest.
        for module in sorted(modules, key=lambda module: not name.startswith(module[:4])):
            if name not in _classes:
                importlib.import_module(f"tallybayes.{package}.{module}")
    require(name in _classes, f"it has a {name!r:.60}, which this tallybayes does not know")
    return _classes[name]
