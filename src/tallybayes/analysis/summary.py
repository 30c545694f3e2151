"""What a classifier is, as plain data."""

from tallybayes.analysis.results import EstimateSummary, ModelSummary
from tallybayes.classifier.core import Classifier
from tallybayes.models.base import Vocabulary


def summary(classifier: Classifier) -> ModelSummary:
    settings = classifier.settings
    parts = zip(settings.parts, classifier.tallies, strict=True)
    weights = [int(weight) if weight.is_integer() else weight for weight in classifier.class_weights.tolist()]
    return {
        "model": settings.options.kind,
        "input": settings.options.input,
        "label": settings.label_column,
        "rows": sum(weights),
        "unlabelled_classes": {
            str(label): round(weight)
            for label, weight in zip(classifier.labels, classifier.unlabelled_weights.tolist(), strict=True)
            if weight
        },
        "classes": {str(label): weight for label, weight in zip(classifier.labels, weights, strict=True)},
        "columns": settings.schema.kinds,
        "parts": [
            line
            for part, tally in parts
            for line in part.likelihood.summaries(
                part.encoder.summaries(settings.schema), tally, part.weights
            )
        ],
        "estimate": _estimate(classifier),
    }


def _estimate(classifier: Classifier) -> EstimateSummary | None:
    if (estimate := classifier.estimate) is None:
        return None
    return {
        "accuracy": estimate.accuracy,
        "log_loss": estimate.log_loss,
        "rows": estimate.rows,
        "baseline": estimate.baseline,
        "recalls": {str(label): recall for label, recall in estimate.recalls},
    }


def vocabularies(classifier: Classifier) -> dict[str, Vocabulary]:
    """Return the words of each text column that the model can spell."""
    settings = classifier.settings
    if not classifier.class_weights.any():
        return {}
    return {
        part.encoder.reads[0][0] or settings.schema.column_name(0): vocabulary
        for part, scorer in zip(settings.parts, classifier.parameters.scorers, strict=True)
        if (vocabulary := scorer.vocabulary)
    }


def telling_words(classifier: Classifier, most: int) -> dict[str, dict[str, list[str]]]:
    """By text column, then by class."""
    return {
        column: {
            str(label): [word for word, _ in vocabulary.top_words(place, most)]
            for place, label in enumerate(classifier.labels)
        }
        for column, vocabulary in vocabularies(classifier).items()
    }
