"""The parts that read dense vectors: a sentence encoder's, and a table's own."""

from tallybayes.classifier.part import Part
from tallybayes.data.sample import Sample
from tallybayes.data.schema import TEXT, VECTOR, ColumnName, Schema
from tallybayes.embedding import memory
from tallybayes.embedding.source import Source
from tallybayes.encoders.embeddings import (
    EmbeddingEncoder,
    VectorEncoder,
    VectorNumberEncoder,
    feature_count,
    total_variance,
)
from tallybayes.errors import EncoderError, TallyBayesError
from tallybayes.models.discriminant import DiscriminantLikelihood
from tallybayes.models.gaussian import DIAGONAL, GaussianLikelihood, GaussianView
from tallybayes.options import Options

# Times the features' total variance: a sharp view for many rows, and a smooth one for a few.
_RIDGES = (0.1, 1.5)
_WEIGHTS = (1.5, 1.5)  # with a few rows a class, meaning says far more than words do
_VARIANCE_FLOOR = 0.05  # of the pooled variance


def dense_parts(options: Options, schema: Schema, sample: Sample | None) -> list[Part]:
    """Return the parts for each column of vectors and, if there is an encoder, for each text column."""
    # Not from `kinds`, which would name each of a wide matrix's columns.
    kinds = {} if schema.input == "matrix" else schema.kinds
    vectors = [name for name, kind in kinds.items() if kind == VECTOR]
    if options.kind != "auto" or sample is None:
        if options.encoder or vectors:
            wanted = f"column {vectors[0]!r}, which holds vectors," if vectors else "an encoder"
            raise TallyBayesError(f"{wanted} needs the 'auto' model, not {options.kind!r}")
        return []
    encoders = [VectorEncoder.of(name, schema.vectors(sample.examples.rows, name)) for name in vectors]
    parts = [_part(encoder, encoder.width) for encoder in encoders]
    parts += [_density_part(encoder.column, encoder.width) for encoder in encoders]
    if options.encoder:
        columns = _text_columns(schema)
        source = Source.of(options.argument("encoder"))
        memory.expect(sample.rows_seen * len(columns))
        parts += [_part(EmbeddingEncoder(column, source), source.width) for column in columns]
    return parts


def _text_columns(schema: Schema) -> list[ColumnName]:
    if (None, TEXT) in schema.readable:
        return [None]
    columns: list[ColumnName] = [name for name, kind in schema.kinds.items() if kind == TEXT]
    if not columns:
        raise EncoderError(
            "an encoder reads text, but no column was taken for text: say which is, with"
            " columns={'NAME': 'text'} (--column NAME=text)"
        )
    return columns


def _density_part(column: str, width: int) -> Part:
    """Return the part by which vectors are drawn and judged novel. It has no weight unless tuning gives it some."""
    likelihood = GaussianLikelihood(DIAGONAL, width, (GaussianView(DIAGONAL),), floor=_VARIANCE_FLOOR)
    return Part.of(VectorNumberEncoder(column, width), likelihood, (0.0,))


def _part(encoder: EmbeddingEncoder | VectorEncoder, width: int) -> Part:
    ridges = tuple(ridge * total_variance(width) for ridge in _RIDGES)
    return Part.of(encoder, DiscriminantLikelihood(feature_count(width), ridges), _WEIGHTS)
