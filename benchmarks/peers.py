"""The discriminative peers of the self-tuning defaults."""

from pathlib import Path
from typing import Any

import numpy as np
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import LinearSVC

from benchmarks.measure import Cost, process


def svm(**options: object) -> Pipeline:
    return make_pipeline(TfidfVectorizer(sublinear_tf=True, ngram_range=(1, 2), **options), LinearSVC())


def on_tables(model: Any) -> Pipeline:
    """With mean imputation, scaling and one-hot columns."""
    numbers = make_pipeline(SimpleImputer(), StandardScaler()), make_column_selector(dtype_include="number")
    categories = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    return make_pipeline(make_column_transformer(numbers, remainder=categories), model)


def train_fasttext(folder: Path, X: list[str], y: np.ndarray) -> Cost:
    lines = (f"__label__{label} {' '.join(text.lower().split())}\n" for text, label in zip(X, y, strict=True))
    (folder / "train.txt").write_text("".join(lines), encoding="utf-8")
    options = ["-epoch", 25, "-lr", 1, "-wordNgrams", 2, "-dim", 20, "-thread", 2, "-verbose", 0]
    return process(
        "fasttext", "supervised", "-input", folder / "train.txt", "-output", folder / "fast", *options
    )
