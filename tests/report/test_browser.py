"""Reports as Chromium lays them out, from local files."""

import html
import json
import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest
from cases import EXAMPLES
from report.pages import MARKUP, write_awkward_table

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="Chromium is not installed")

_FLAGS = [
    *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"),
    *("--disable-component-update", "--disable-sync"),
    *["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0),
]
# A report runs no script, so a page around it does the measuring, at a phone's width and at a desktop's.
_FRAMES = """<!DOCTYPE html><meta charset="utf-8">
<iframe width="375" srcdoc="{report}"></iframe><iframe width="1200" srcdoc="{report}"></iframe>
<script>
onload = () => document.body.textContent = JSON.stringify([...document.querySelectorAll("iframe")].map(frame => {{
  const page = frame.contentDocument, overflows = box => box.scrollWidth > box.clientWidth;
  return {{
    title: page.title,
    text: page.body.innerText,
    overflows: overflows(page.documentElement),
    scrollingTables: [...page.querySelectorAll(".scrolls > table")].filter(own => overflows(own.parentNode)).length,
    decoded: [...page.images].map(image => image.naturalWidth > 0),
    columns: new Set([...page.querySelectorAll("figure")].map(own => own.offsetLeft)).size,
  }};
}}));
</script>"""


def laid_out(report):
    Path("frames.html").write_text(_FRAMES.format(report=html.escape(report)), encoding="utf-8")
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as profile:
        command = [
            CHROMIUM,
            *_FLAGS,
            f"--user-data-dir={profile}",
            "--dump-dom",
            Path("frames.html").resolve().as_uri(),
        ]
        dom = subprocess.run(command, capture_output=True, encoding="utf-8", check=True, timeout=120).stdout
    return json.loads(html.unescape(re.search(r"<body>(.*)</body>", dom, re.DOTALL)[1]))


@pytest.mark.parametrize("command", [["evaluate", "m"], ["compare"], ["audit"]], ids=lambda own: own[0])
def test_a_report_fits_a_phone_and_a_desktop_and_shows_markup_as_text(run, command):
    write_awkward_table("data.csv")
    run("train", "data.csv", "-o", "m")
    run(*command, "data.csv", "--report", "r.html")
    phone, desktop = laid_out(Path("r.html").read_text(encoding="utf-8"))
    assert (phone["columns"], desktop["columns"]) == (1, 2)
    for page in (phone, desktop):
        assert not page["overflows"]
        assert len(page["decoded"]) >= 4 and all(page["decoded"])
        assert MARKUP in page["text"] and "data.csv" in page["title"]


def test_thresholds_fit_a_phone_and_the_policy_alone_stops_scripts(run):
    run("audit", EXAMPLES / "reviews-zh.csv", "--report", "r.html")
    phone, _ = laid_out(Path("r.html").read_text(encoding="utf-8").replace("<footer>", f"<footer>{MARKUP}"))
    assert "Flag a row as 差评" in phone["text"] and not phone["scrollingTables"]
    assert phone["title"] == "Doubtful labels in reviews-zh.csv"


def test_long_class_names_leave_every_figure_in_sight_and_the_weakest_come_first(run):
    names = [f"balance_not_updated_after_cheque_or_cash_deposit_number_{number:02}" for number in range(12)]
    rows = [f"{name},word{number} word{number}" for number, name in enumerate(names)]
    Path("data.csv").write_text(
        "\n".join(["label,text", *rows * 2, f"{names[7]},word3", f"{names[7]},word4"])
    )
    run("train", "data.csv", "--model", "multinomial", "-o", "m")
    run("evaluate", "m", "data.csv", "--report", "r.html")
    for page in laid_out(Path("r.html").read_text(encoding="utf-8")):
        assert not page["scrollingTables"]
        assert re.search(r"F1\s+Rows\s+(\w+)", page["text"])[1] == names[7]
