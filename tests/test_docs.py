"""The manual's examples run, and print what it shows."""

import doctest
import os
import re
import subprocess
import sysconfig

import pytest
from cases import EXAMPLES, ROOT

import tallybayes
from tallybayes.cli import COMMANDS, main

PAGES = sorted([*ROOT.glob("README*.md"), *ROOT.glob("docs/*.md")])


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(encoding="utf-8"), re.S | re.M)


def each_page(language=None):
    pages = [page for page in PAGES if language is None or blocks(page, language)]
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.name)


@pytest.fixture(autouse=True)
def beside_the_examples(tmp_path, monkeypatch):
    (tmp_path / "examples").symlink_to(EXAMPLES)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", sysconfig.get_path("scripts") + os.pathsep + os.defpath)
    monkeypatch.setenv("MPLBACKEND", "agg")


@each_page("console")
def test_sessions_print_what_they_show(page):
    for line, shown in re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", "".join(blocks(page, "console")), re.M):
        printed = subprocess.check_output(["sh", "-ec", line], encoding="utf-8")
        assert doctest.OutputChecker().check_output(shown, printed, doctest.ELLIPSIS), f"$ {line}\n{printed}"


@each_page("python")
def test_python_runs_and_its_assertions_hold(page):
    exec(compile("\n".join(blocks(page, "python")), page.name, "exec"), {})


@each_page()
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\(([^)#:]*)(?:#([^)]*))?\)", page.read_text(encoding="utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", line).lower().replace(" ", "-") for line in headings]


def test_the_reference_has_every_command_and_method_and_no_unknown_option(capsys):
    reference = (ROOT / "docs" / "reference.md").read_text(encoding="utf-8")
    for command in COMMANDS:
        with pytest.raises(SystemExit):
            main([command, "--help"])
        usage, row = capsys.readouterr().out, re.search(rf"^\| `{command}\b.*", reference, re.M)[0]
        assert [option for option in re.findall(r"`(-[a-z-]+)`", row) if option not in usage] == []
    assert [name for name in tallybayes.__all__ if name not in reference] == []
