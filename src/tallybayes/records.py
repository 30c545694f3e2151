"""Dataclasses and named tuples to JSON's types and back. Reading checks every value against its annotation."""

import dataclasses
import math
import types
import typing
from collections.abc import Callable
from typing import Any

_TAG = "type"


def to_plain(value: Any) -> Any:
    if dataclasses.is_dataclass(value):
        names: Any = [field.name for field in dataclasses.fields(value)]
    elif (names := getattr(value, "_fields", None)) is None:
        return [to_plain(item) for item in value] if isinstance(value, tuple | list) else value
    return {_TAG: type(value).__name__} | {name: to_plain(getattr(value, name)) for name in names}


def from_plain(plain: Any, annotation: Any, implementations: Callable[[Any, str], Any]) -> Any:
    """`implementations(protocol, name)` gives the class of that name which may stand for a protocol."""
    origin = typing.get_origin(annotation)
    members = typing.get_args(annotation)
    if origin is None and annotation in (str, int, float, bool, types.NoneType):
        fits = type(plain) is annotation or (annotation is float and type(plain) is int)
        if fits and (type(plain) is not float or math.isfinite(plain)):
            return plain
    elif origin in (types.UnionType, typing.Union):
        if type(plain) in members:
            return from_plain(plain, type(plain), implementations)
        for member in members:
            try:
                return from_plain(plain, member, implementations)
            except ValueError:
                continue
    elif origin is tuple and isinstance(plain, list):
        members = members[:1] * len(plain) if members[-1] is ... else members
        return tuple(
            from_plain(item, member, implementations) for item, member in zip(plain, members, strict=True)
        )
    elif origin is None and isinstance(plain, dict):
        record = (
            annotation
            if plain.get(_TAG) == annotation.__name__
            else implementations(annotation, plain.get(_TAG, ""))
        )
        hints = typing.get_type_hints(record)
        fields = {name: value for name, value in plain.items() if name != _TAG}
        if fields.keys() <= hints.keys():
            return record(
                **{name: from_plain(value, hints[name], implementations) for name, value in fields.items()}
            )
    raise ValueError(f"a setting has the wrong form: {plain!r:.60}")
