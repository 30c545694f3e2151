"""The part of a table's blend that sees how columns act together: a discriminant over random features."""

import math

import numpy as np

from tallybayes.classifier.part import Part
from tallybayes.data.sample import Sample
from tallybayes.data.schema import Batch, Schema
from tallybayes.encoders.random_features import VARIANCE, RandomFeatureEncoder, Scaling
from tallybayes.models.discriminant import DiscriminantLikelihood

# The width doesn't follow the rows, since a model may start from a few and learn many more.
_WIDTH = 1024
_WIDTH_A_COLUMN = 128
# Times the features' total variance.
_SMOOTH_RIDGE = 1.0
_SHARP_RIDGE = 0.01
_WEIGHTS = (0.2, 0.2)
_COUNTED_ROWS = 50_000  # about fifty for each feature; more would change little
_CHUNK_ROWS = 8192
_SURVEYED_ROWS = 5000
_RELEVANCE_BINS = 8


def interaction_part(schema: Schema, sample: Sample, numbers: list[str], categories: list[str]) -> Part:
    """Choose random features of these columns, which must not both be none."""
    examples = sample.first(_SURVEYED_ROWS).examples
    batch = Batch(schema, examples.rows)
    scalings = [Scaling.of(column, batch.numbers(column)) for column in numbers]
    codes = [_ranked(batch.numbers(column)) for column in numbers]
    codes += [batch.categories(column)[0] + 1 for column in categories]
    width = min(_WIDTH, _WIDTH_A_COLUMN * len(codes))
    encoder = RandomFeatureEncoder.drawn(scalings, categories, _relevance(codes, examples.codes), width)
    variance = VARIANCE * width
    likelihood = DiscriminantLikelihood(
        width, (_SMOOTH_RIDGE * variance,), encoder.slots, _share(sample), (_SHARP_RIDGE * variance,)
    )
    return Part.of(encoder, likelihood, _WEIGHTS)


def _ranked(values: np.ndarray) -> np.ndarray:
    """Return each value's bin by rank. Missing values come last."""
    ordered = np.sort(values)
    ranks = ordered.searchsorted(values) + ordered.searchsorted(values, side="right")
    return ranks * _RELEVANCE_BINS // (2 * len(values))


def _relevance(columns: list[np.ndarray], labels: np.ndarray) -> np.ndarray:
    """Return each column's mutual information with the label, beyond what chance could give, plus a floor.

    Chance is set high, for the luckiest of all the columns. Favouring a lucky one would make it seem to
    predict the very rows that the blend is tuned on.
    """
    luck = math.log(20 * len(columns))
    labels = np.unique(labels, return_inverse=True)[1]
    classes = int(labels.max()) + 1
    label_term = _sum_n_log_n(np.bincount(labels)) - len(labels) * math.log(len(labels))
    excess = np.empty(len(columns))
    for at, codes in enumerate(columns):
        counts = np.bincount(codes)
        joint = np.unique(codes.astype(np.int64) * classes + labels, return_counts=True)[1]
        statistic = 2 * (_sum_n_log_n(joint) - _sum_n_log_n(counts) - label_term)
        freedom = (np.count_nonzero(counts) - 1) * (classes - 1)
        # Laurent and Massart's bound on a chi-squared variable.
        excess[at] = max(statistic - freedom - 2 * math.sqrt(freedom * luck) - 2 * luck, 0.0)
    return excess + 0.02 * excess.mean() + 6 * max(classes - 1, 1)


def _sum_n_log_n(counts: np.ndarray) -> float:
    return float(counts @ np.log(np.maximum(counts, 1)))


def _share(sample: Sample) -> float:
    """Return the share of rows to count. Equal rows of one chunk cost no more than one of them."""
    chunks = max(sample.rows_seen / _CHUNK_ROWS, 1.0)
    distinct = chunks * (1 - (1 - 1 / chunks) ** sample.copies).sum() / sample.copies.sum()
    return min(_COUNTED_ROWS / float(distinct * sample.rows_seen), 1.0)
