"""The shapes of the plain results that Python returns, `--json` prints and reports show."""

from typing import Any, NotRequired, TypedDict, final


class EstimateSummary(TypedDict):
    accuracy: float
    log_loss: float
    rows: int
    baseline: float | None  # the accuracy of always answering the commonest class
    recalls: dict[str, float | None]


class ChainSummary(TypedDict):
    column: str | None
    sequences: float
    transition_weight: float
    starts: dict[str, float]
    transitions: dict[str, dict[str, float]]
    ends: dict[str, float]


class LabelSummary(TypedDict):
    separator: str
    rows_without_labels: float
    thresholds: dict[str, float]
    estimate: dict[str, float] | None


PartSummary = dict[str, Any]  # a name, a weight, and whatever else the part says of itself


class ModelSummary(TypedDict):
    model: str
    input: str
    label: str
    rows: float
    unlabelled_classes: dict[str, int]
    classes: dict[str, float]
    columns: dict[str, str]
    parts: list[PartSummary]
    estimate: EstimateSummary | None
    sequence: NotRequired[ChainSummary]
    multi_label: NotRequired[LabelSummary]


class ClassMeasures(TypedDict):
    precision: float | None
    recall: float | None
    f1: float | None
    rows: int


class Mistake(TypedDict):
    true: str
    predicted: str
    rows: int


@final
class Measures(TypedDict):
    """An evaluation of rows that have one label each. A measure that doesn't apply is None."""

    rows: int
    accuracy: float
    majority_class: str
    majority_accuracy: float
    top_3_accuracy: float | None
    positive_class: str | None
    f1: float | None
    macro_f1: float
    auc: float | None
    average_precision: float | None
    log_loss: float
    calibration_error: float
    coverage: list[dict[str, float]]
    classes: dict[str, ClassMeasures]
    unknown_classes: list[str]
    confusion: list[list[int]] | None
    mistakes: list[Mistake]


@final
class SetMeasures(TypedDict):
    """An evaluation of rows that have any number of labels."""

    rows: int
    micro_f1: float
    macro_f1: float
    exact_match: float
    precision_at_k: dict[str, float]
    classes: dict[str, ClassMeasures]
    unknown_classes: list[str]


class ComparedModel(TypedDict):
    name: str
    family: str
    accuracy: float
    log_loss: float | None
    seconds: float
    curve: list[float]  # the accuracy at each of `curve_rows`


class Comparison(TypedDict):
    rows: int
    folds: int
    curve_rows: list[int]
    models: list[ComparedModel]  # the most accurate first
    verdict: str
    rows_read: NotRequired[int]  # these two only from files
    unlabelled_rows: NotRequired[int]
