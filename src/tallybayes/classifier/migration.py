"""Model format 1 to format 2."""

import json
from typing import Any

import numpy as np

from tallybayes.tally.term_counts import TermCounts
from tallybayes.tally.term_storage import Spelling, terms_to_arrays

Plain = dict[str, Any]  # as JSON gives it: nothing in it is checked yet

_TYPES = {
    "Options": "options",
    "Estimate": "estimate",
    "TextFeatures": "text_schema",
    "MatrixFeatures": "matrix_schema",
    "TableFeatures": "table_schema",
    "Column": "column",
    "Discrete": "discrete_column",
    "Words": "terms",
    "TermSpace": "term_space",
    "TermModel": "term_likelihood",
    "View": "term_view",
    "CountModel": "count_likelihood",
    "CategoryModel": "category_likelihood",
    "GaussianModel": "gaussian_likelihood",
    "GaussianView": "gaussian_view",
    "Settings": "settings",
    "Header": "header",
}
_FIELDS = {
    "opening": "max_tokens",
    "rarity": "idf",
    "tails": "degrees_of_freedom",
    "least_typical": "novelty_threshold",
    "features": "schema",
}


def migrate(header: Plain, arrays: dict[str, np.ndarray]) -> tuple[Plain, dict[str, np.ndarray]]:
    """Return the header and arrays that format 2 has for the same model."""
    header = _renamed(header) | {"format": 2}
    arrays = dict(arrays)
    settings = header["settings"]
    _mark_reading_rules(settings["schema"])
    defaults = settings.pop("defaults")
    settings["parts"] = []
    if settings["options"]["kind"] == "auto":
        settings["tuned_on"] = None
    if estimate := settings["estimate"]:
        # Under 1,000 rows, the tuner scored all that the model had. Otherwise there is no telling.
        estimate["held"] = (
            estimate["rows"] if estimate["rows"] < 1000 else float(arrays["class_weights"].sum())
        )
    for at, (encoder, likelihood, levels) in enumerate(
        zip(_take_encoders(settings["schema"]), settings.pop("models"), header.pop("levels"), strict=True)
    ):
        weights = likelihood.pop("weights")
        part = {"type": "part", "encoder": encoder, "likelihood": likelihood, "weights": weights}
        settings["parts"].append(part | {"default_weights": defaults[: len(weights)] or weights})
        defaults = defaults[len(weights) :]
        if likelihood["type"] == "category_likelihood":
            arrays[f"{at}/levels"] = np.frombuffer(json.dumps(levels).encode(), np.uint8)
        elif likelihood["type"] == "term_likelihood":
            terms = TermCounts(*(arrays.pop(f"{at}/{name}") for name in TermCounts._fields))
            spelling = Spelling.whole(terms.keys, terms.spellings[:, 1], terms.text)
            arrays |= {f"{at}/{name}": array for name, array in terms_to_arrays(terms, spelling).items()}
    return header, arrays


def _renamed(plain: Any) -> Any:
    if isinstance(plain, dict):
        fields = {_FIELDS.get(name, name): _renamed(value) for name, value in plain.items()}
        return fields | {"type": _TYPES[plain["type"]]}
    return list(map(_renamed, plain)) if isinstance(plain, list) else plain


def _mark_reading_rules(schema: Plain) -> None:
    """Have the model go on reading rows as it did, so that it can forget them."""
    schema["conventions"] = {"type": "conventions", "version": 1}
    widths = dict(schema.pop("padded", ()))
    for column in schema.get("columns", ()):
        column["width"] = widths.get(column["name"], 0)


def _take_encoders(schema: Plain) -> list[Plain]:
    """Remove the encoders' settings from a schema, where format 1 has them."""
    if schema["type"] == "matrix_schema":
        return [{"type": "matrix", "holds": schema["holds"], "width": schema["width"]}]
    if schema["type"] == "text_schema":
        return [{"type": "terms", "column": None, "space": space} for space in schema.pop("spaces")]
    numbers = {"type": "numbers", "columns": schema.pop("numbers"), "holds": schema.pop("holds")}
    categories = {"type": "categories", "entries": schema.pop("discrete")}
    encoders = [numbers] if numbers["columns"] else []
    if categories["entries"]:
        encoders.append(categories)
    return encoders + schema.pop("words")
