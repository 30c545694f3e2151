"""Errors that users can put right. The command line prints each as one line."""

import sys
import warnings
from types import FrameType


class TallyBayesError(ValueError):
    """Something is wrong with the input or the settings; the message says what and where."""


class DataError(TallyBayesError):
    """Rows or a data file can't be used as they are."""


class DataWarning(UserWarning):
    """Rows were used, but perhaps not as they were meant. Make it an error to read strictly."""


def warn(message: str) -> None:
    """Give a `DataWarning` that points at the caller's own line."""
    level = 2
    frame: FrameType | None = sys._getframe(1)
    while frame and frame.f_globals.get("__name__", "").startswith("tallybayes."):
        frame = frame.f_back
        level += 1
    warnings.warn(message, DataWarning, stacklevel=level)


class ModelFileError(TallyBayesError):
    """A stored model is damaged, foreign or from a newer release."""


class EncoderError(TallyBayesError):
    """A sentence encoder can't be found or run, or is not the one that a model was trained with."""


class TallyError(TallyBayesError):
    """A forget or merge is impossible. Nothing was changed."""


class NotHeldError(TallyError):
    """The rows to forget can't have been learnt."""


class MissingExtraError(ImportError):
    """An optional dependency is absent."""

    def __init__(self, feature: str, extra: str) -> None:
        super().__init__(
            f"{feature} needs tallybayes[{extra}]: in the tallybayes folder, run pip install '.[{extra}]'"
        )


class ColumnError(DataError):
    """Raised where columns are known only by position. `problem` has a {} for the name."""

    def __init__(self, column: int, problem: str, kind: type[TallyBayesError] = DataError) -> None:
        super().__init__(column, problem, kind)
        self.column = column
        self.problem = problem
        self.kind = kind

    def named(self, name: str) -> TallyBayesError:
        return self.kind(self.problem.format(f"column {name!r}"))
