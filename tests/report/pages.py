"""Writing data for a report, and reading the report."""

import base64
import csv
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

MARKUP = '<script>document.title="ran"</script><img src="absent.png">'
AWKWARD_LABELS = ["<b>x</b>&amp;", "_$\\frac{$", "{{ 7*7 }}好评"]


def write_csv(path, header, rows):
    with open(path, "w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([header, *rows])


def write_awkward_table(path):
    """Markup in its labels, names and cells, and two wrong labels."""
    rows = [
        [
            AWKWARD_LABELS[(row + (row < 2)) % 3],
            f"{MARKUP} word{row % 3} {'long' * 60} {row}",
            f"<i>{row % 3}",
        ]
        for row in range(90)
    ]
    write_csv(path, ["label", "<u>note", "<s>kind"], rows)


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.text, self.tables, self._table = [], "", {}, None
        self.feed(Path(path).read_text(encoding="utf-8"))
        self.text = " ".join(self.text.split())

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))
        if tag == "table":
            self._table = self.tables[dict(attributes).get("id")] = []
        elif tag == "tr":
            self._table.append([])
        elif tag in ("td", "th"):
            self._table[-1].append("")

    def handle_endtag(self, tag):
        self._table = None if tag == "table" else self._table

    def handle_data(self, data):
        self.text += data
        if self._table and self._table[-1]:
            self._table[-1][-1] += data.strip()

    def all(self, name):
        return [attributes for tag, attributes in self.tags if tag == name]

    @property
    def pictures(self):
        """The texts in each, by its title."""
        drawings = {own["alt"]: base64.b64decode(own["src"].partition(",")[2]) for own in self.all("img")}
        return {
            title: [text.text for text in ElementTree.fromstring(svg).iterfind(".//{*}text")]
            for title, svg in drawings.items()
        }
