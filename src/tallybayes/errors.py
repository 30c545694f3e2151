"""Errors that users can put right. The command line prints each as one line."""


class TallyBayesError(ValueError):
    """Something is wrong with the input or the settings; the message says what and where."""


class DataError(TallyBayesError):
    """Rows or a data file can't be used as they are."""


class ModelFileError(TallyBayesError):
    """A stored model is damaged, foreign or from a newer release."""


class TallyError(TallyBayesError):
    """A forget or merge is impossible. Nothing was changed."""


class MissingExtraError(ImportError):
    """An optional dependency is absent."""

    def __init__(self, feature: str, extra: str) -> None:
        super().__init__(
            f"{feature} needs the '{extra}' extra: in the tallybayes folder, run pip install '.[{extra}]'"
        )
