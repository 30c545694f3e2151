"""The discriminative peers of the self-tuning defaults."""

from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import Pipeline, make_pipeline, make_union
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder
from sklearn.svm import LinearSVC

from benchmarks.measure import Cost, process

WORD = r"[\u4e00-\u9fff]|[^\W\u4e00-\u9fff]+"  # of one letter too, and each Chinese character


def svm(**options: object) -> Pipeline:
    return make_pipeline(TfidfVectorizer(sublinear_tf=True, ngram_range=(1, 2), **options), LinearSVC())


def strong_svm() -> Pipeline:
    """On words and pairs, and on runs of two to five characters in a text's first 2,000."""
    words = TfidfVectorizer(sublinear_tf=True, ngram_range=(1, 2), token_pattern=WORD)
    runs = TfidfVectorizer(sublinear_tf=True, ngram_range=(2, 5), analyzer="char_wb", preprocessor=_opening)
    return make_pipeline(make_union(words, runs), LinearSVC(random_state=0))


def _opening(text: str) -> str:
    return text[:2000].lower()


def lightgbm() -> Pipeline:
    """With its defaults, and its own handling of categories and missing cells."""
    from lightgbm import LGBMClassifier

    return make_pipeline(FunctionTransformer(_as_categories), LGBMClassifier(verbose=-1))


def _as_categories(table: pd.DataFrame) -> pd.DataFrame:
    typed = table.astype(dict.fromkeys(table.select_dtypes(exclude="number"), "category"))
    return typed.set_axis(range(table.shape[1]), axis=1)  # it refuses names with brackets


def catboost() -> Pipeline:
    """With 300 rounds, on one-hot columns."""
    from catboost import CatBoostClassifier

    numbers = "passthrough", make_column_selector(dtype_include="number")
    categories = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    model = CatBoostClassifier(iterations=300, verbose=0, allow_writing_files=False)
    return make_pipeline(make_column_transformer(numbers, remainder=categories), model)


def write_fasttext(path: Path, X: list[str], y: np.ndarray) -> None:
    lines = (f"__label__{label} {' '.join(text.lower().split())}\n" for text, label in zip(X, y, strict=True))
    path.write_text("".join(lines), encoding="utf-8")


def train_fasttext(folder: Path, X: list[str], y: np.ndarray) -> Cost:
    write_fasttext(folder / "train.txt", X, y)
    options = ["-epoch", 25, "-lr", 1, "-wordNgrams", 2, "-dim", 20, "-thread", 2, "-verbose", 0]
    return process(
        "fasttext", "supervised", "-input", folder / "train.txt", "-output", folder / "fast", *options
    )
