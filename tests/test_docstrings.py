"""Every example in a docstring runs, and everything public has one."""

import doctest
import importlib
import inspect
import re
import sys
from pathlib import Path

import pytest

import tallybayes
from tallybayes import comparison, distributed, mail, plots

SOURCE = Path(tallybayes.__file__).parent
MODULES = [
    ".".join(path.relative_to(SOURCE.parent).with_suffix("").parts).removesuffix(".__init__")
    for path in sorted(SOURCE.rglob("*.py"))
    if ">>> " in path.read_text(encoding="utf-8")
]


@pytest.mark.parametrize("name", MODULES)
def test_the_examples_print_what_they_show(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "agg")
    failed, attempted = doctest.testmod(importlib.import_module(name), optionflags=doctest.ELLIPSIS)
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        pyplot.close("all")
    assert (failed, attempted > 0) == (0, True)


def public_objects():
    """Return what users may call, by name: classes, their methods, and functions."""
    found = [getattr(module, name) for module in (tallybayes, plots) for name in module.__all__]
    found += [comparison.compare, distributed.fit, distributed.predict, mail.SpamFilter]
    found += [mail.read_messages, mail.tokens_of]
    found += [
        method
        for owner in filter(inspect.isclass, found)
        for name, method in inspect.getmembers(owner, inspect.isfunction)
        if not name.startswith("_") and Path(method.__code__.co_filename).is_relative_to(SOURCE)
    ]
    return {f"{item.__module__}.{item.__qualname__}": item for item in found}


PUBLIC = public_objects()


@pytest.mark.parametrize("name", PUBLIC)
def test_every_parameter_is_documented(name):
    docstring = inspect.getdoc(PUBLIC[name])
    assert docstring
    section = re.search(r"^Parameters\n-+\n(.*?)(?=^\w+\n-+$|\Z)", docstring, re.MULTILINE | re.DOTALL)
    entries = re.findall(r"^\**(\w+(?:, \w+)*)(?: :|$)", section[1] if section else "", re.MULTILINE)
    documented = {parameter for entry in entries for parameter in entry.split(", ")}
    assert documented == inspect.signature(PUBLIC[name]).parameters.keys() - {"self"}


@pytest.mark.parametrize("name", [name for name, item in PUBLIC.items() if "." not in item.__qualname__])
def test_every_class_and_function_has_an_example(name):
    assert ">>> " in PUBLIC[name].__doc__
