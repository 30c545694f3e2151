"""What a classifier is, as plain data."""

from typing import Any

from tallybayes.classifier.core import Classifier
from tallybayes.classifier.options import TABLE, TEXT
from tallybayes.models.categories import CategoryModel
from tallybayes.models.gaussian import GaussianModel, GaussianView
from tallybayes.models.terms import TermModel
from tallybayes.tokens.terms import TermSpace

_NGRAM_NAMES = {1: "words", 2: "pairs", 3: "triples"}


def summary(classifier: Classifier) -> dict[str, Any]:
    settings = classifier.settings
    features: Any = settings.features
    if settings.options.input == TABLE:
        columns = {column.name: column.kind for column in features.columns}
    elif settings.options.input == TEXT:
        columns = {features.column: "text"}
    else:
        columns = {features.name(0, column): features.holds for column in range(features.width)}
    weights = [int(weight) if weight.is_integer() else weight for weight in classifier.class_weights.tolist()]
    return {
        "model": settings.options.kind,
        "input": settings.options.input,
        "label": settings.label_column,
        "rows": sum(weights),
        "classes": {str(label): weight for label, weight in zip(classifier.labels, weights, strict=True)},
        "columns": columns,
        "parts": [line for part in range(len(settings.models)) for line in _parts(classifier, part)],
        "estimate": settings.estimate and settings.estimate._asdict(),
    }


def word_scorers(classifier: Classifier) -> dict[str, Any]:
    """For each text column whose words the model can spell, the scorer of all of those words."""
    features: Any = classifier.settings.features
    found = {}
    for part, model in enumerate(classifier.settings.models if classifier.class_weights.any() else ()):
        space = model.space if isinstance(model, TermModel) else None
        if space and space.shortest == 1 and not (space.word_slots or space.characters or space.opening):
            column = features.name(part, "").removesuffix(": ") or features.column
            found[column] = classifier.parameters.scorers[part]
    return found


def telling_words(classifier: Classifier, most: int) -> dict[str, dict[str, list[str]]]:
    """By text column, then by class."""
    return {
        column: {
            str(label): [word for word, _ in scorer.words.telling(place, most)]
            for place, label in enumerate(classifier.labels)
        }
        for column, scorer in word_scorers(classifier).items()
    }


def _parts(classifier: Classifier, part: int) -> list[dict[str, Any]]:
    """Each reading of the data that a part makes, with its weight."""
    model = classifier.settings.models[part]
    features = classifier.settings.features
    if isinstance(model, TermModel):
        table: Any = classifier.tallies[part]
        space = model.space
        name = features.name(part, _space_name(model.space))
        slots = (
            {"hashed_slots": space.word_slots or space.ngram_slots}
            if space.word_slots or space.ngram_slots
            else {}
        )
        return [{"name": name, "weight": sum(model.weights), "terms": table.size} | slots]
    if isinstance(model, GaussianModel):
        return [
            {"name": _view_name(view), "weight": own}
            for view, own in zip(model.views, model.weights, strict=True)
        ]
    if not isinstance(model, CategoryModel):
        return [{"name": "counts", "weight": 1.0}]
    entries = getattr(features, "discrete", [None] * len(model.weights))
    return [
        {"name": features.name(part, column) + _how(entry), "weight": weight}
        | ({"edges": list(entry.edges)} if entry and entry.edges else {})
        for column, (entry, weight) in enumerate(zip(entries, model.weights, strict=True))
    ]


def _how(entry: Any) -> str:
    if entry is None or (entry.edges is None and not entry.weekday):
        return ""
    return ", day of the week" if entry.weekday else f", {len(entry.edges) + 1} bins"


def _space_name(space: TermSpace) -> str:
    if space.characters:
        return f"runs of {space.characters} characters"
    if space.opening and space.longest == 1:
        return f"first {space.opening} words"
    if space.shortest == space.longest:
        return _NGRAM_NAMES[space.longest]
    return f"words and runs of up to {space.longest}"


def _view_name(view: GaussianView) -> str:
    name = f"Gaussians, {view.covariance.replace('_', '-')} covariance"
    return name + f", shrinkage {view.shrinkage:g}" * bool(view.shrinkage)
