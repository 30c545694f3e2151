"""Fitting and predicting on Dask. Workers tally their partitions, and only samples and tallies travel."""

import ast
import copy
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from itertools import chain
from operator import methodcaller
from typing import TYPE_CHECKING, Any, Protocol, Self

from tallybayes.classifier.answers import PREDICTION, as_arrow
from tallybayes.classifier.core import BatchStats, Classifier
from tallybayes.classifier.decisions import Decider, Rule
from tallybayes.classifier.recipes import matrix_schema
from tallybayes.classifier.settings import Settings
from tallybayes.data.examples import Examples
from tallybayes.data.frames import PANDAS, Frame
from tallybayes.data.inference import infer_schema
from tallybayes.data.matrices import CATEGORIES, MatrixSchema
from tallybayes.data.rows import Rows
from tallybayes.data.sample import Sample, draw_sample
from tallybayes.data.schema import Schema
from tallybayes.data.text import STRINGS, TextSchema, form_of, strings_of, text_rows
from tallybayes.errors import DataError, MissingExtraError
from tallybayes.io.sampling import CellSample
from tallybayes.options import TABLE, TEXT, Options
from tallybayes.tuning import fitting

if TYPE_CHECKING:
    import dask.dataframe as dd
    import pandas as pd

try:
    import dask
    from dask.delayed import Delayed
except ImportError:
    raise MissingExtraError("training on a cluster", "dask") from None

Work = Callable[[Iterable[Examples]], object]
_FAN_IN = 4
_TOKEN = r"""(?:'(?:[^'\\\n]|\\.)*+'|"(?:[^"\\\n]|\\.)*+"|0|-?[1-9]\d*+)"""
_PYTHON_LIST = re.compile(rf"[\[(](?:{_TOKEN}(?:, |,?(?=[\])])))*+[\])]")
_LIST = re.compile(rf"[\[(](?:{_TOKEN}|[\s,.])*+[\])]")
_HEAD_ROWS = 100
_MOST_SAMPLED_PARTITIONS = 32


class Estimator(Protocol):
    """What fitting and predicting on Dask need of an estimator."""

    @property
    def classifier_(self) -> Classifier: ...

    def plan(self) -> Settings | Options: ...

    def adopt(self, classifier: Classifier) -> Self: ...


# The frames' types are quoted in the public functions, so that `inspect.signature` needs no import of them.
def fit[Fitted: Estimator](
    model: Fitted,
    frame: "dd.DataFrame",  # noqa: UP037
    label: str,
    weight: str | None = None,
) -> Fitted:
    """Fit `model` to a Dask DataFrame, as `model.fit` would to the whole of it, and return it.

    Parameters
    ----------
    model : estimator
        It is changed in place.
    frame : dask.dataframe.DataFrame
        Every column but the label and the weight is a feature.
    label : str
        The column to predict.
    weight : str, optional
        The column that says how many times each row counts.

    Examples
    --------
    >>> import dask.dataframe as dd
    >>> from tallybayes import GaussianNB
    >>> frame = dd.from_dict({"x": [0, 2, 8, 10], "y": ["low", "low", "high", "high"]}, npartitions=2)
    >>> fit(GaussianNB(), frame, "y").theta_.tolist()
    [[9.0], [1.0]]
    """
    _require_dask_frame(frame)
    _require_columns(frame, _not_features(label, weight))
    plan = model.plan()
    data = _FrameData(frame, plan, label, weight)
    classifier = fitting.fit_to_plan(plan, data.schema, data)
    weight_column = None if weight is None else str(weight)
    classifier.rescore(replace(classifier.settings, label_column=str(label), weight_column=weight_column))
    return model.adopt(classifier)


def predict(model: Estimator, frame: "dd.DataFrame") -> "dd.DataFrame":  # noqa: UP037
    """Return a lazy Dask DataFrame with the frame's index: `prediction`, then `p_<class>` for each class.

    Parameters
    ----------
    model : fitted estimator
    frame : dask.dataframe.DataFrame
        It must have the columns that the model reads.

    Examples
    --------
    >>> import dask.dataframe as dd
    >>> from tallybayes import GaussianNB
    >>> frame = dd.from_dict({"x": [0, 2, 8, 10], "y": ["low", "low", "high", "high"]}, npartitions=2)
    >>> predict(fit(GaussianNB(), frame, "y"), frame).compute()["prediction"].tolist()
    ['low', 'low', 'high', 'high']
    """
    import pandas

    _require_dask_frame(frame)
    classifier = model.classifier_
    _rows_of_frame(classifier.settings.schema, frame._meta)  # refuses a missing column at once
    columns = {PREDICTION: classifier.parameters.labels[:0]}
    meta = pandas.DataFrame(columns | {f"p_{label}": 0.0 for label in classifier.labels}, frame._meta.index)
    # A copy, because the model may learn more before the result is computed.
    held = dask.delayed(copy.deepcopy(classifier), traverse=False)
    return frame.map_partitions(_predict_frame, held, meta, meta=meta)


class ClusterData[Handle](ABC):
    """Labelled rows in partitions, whose samples and tallies are added in a tree."""

    @abstractmethod
    def head(self) -> Sample: ...

    def sample(self) -> Sample:
        sample = _join_samples(*self._reduce(_sample, _join_samples))
        if sample is None:
            raise fitting.no_rows_error()
        return sample

    def tally(self, settings: Settings, max_bytes: int | None) -> Classifier:
        return _holding(
            settings,
            max_bytes,
            self._reduce(partial(_tally, settings, max_bytes), partial(_add, settings, max_bytes)),
        )

    @abstractmethod
    def _each_partition(self, work: Work) -> Iterable[Handle]:
        """Handles on the results of `work`, which stay on the workers."""

    @abstractmethod
    def _call(self, function: Callable[..., object], *handles: Handle) -> Handle:
        """A handle on the result."""

    @abstractmethod
    def _fetch_all(self, handles: list[Handle]) -> Sequence[Any]: ...

    def _reduce(self, work: Work, combine: Callable[..., object]) -> Sequence[Any]:
        """The tree's last few results. Groups are combined as they fill, so that results don't pile up."""
        waiting: list[tuple[int, Handle]] = []  # each with its height in the tree
        for handle in self._each_partition(work):
            while len(waiting) >= _FAN_IN and (height := waiting[-_FAN_IN][0]) == waiting[-1][0]:
                group = [pending for _, pending in waiting[-_FAN_IN:]]
                waiting[-_FAN_IN:] = [(height + 1, self._call(combine, *group))]
            waiting.append((0, handle))
        # The client must take the sum in anyway, so it adds the top of the tree itself.
        sums = [handle for height, handle in waiting if height]
        leaves = [handle for height, handle in waiting if not height]
        return self._fetch_all([*sums, self._call(combine, *leaves) if len(leaves) > 1 else leaves[0]])


class _FrameData(ClusterData[Delayed]):
    def __init__(self, frame: dd.DataFrame, plan: Settings | Options, label: str, weight: str | None) -> None:
        self._partitions = frame.to_delayed()
        if isinstance(plan, Settings):
            self.schema = plan.schema
        elif plan.input == TABLE:
            cells = self._sample_cells(_not_features(label, weight))
            self.schema = infer_schema(cells, plan.columns, plan.bins, PANDAS)
        else:
            self.schema = _plain_schema(plan, self._first_rows().drop(columns=_not_features(label, weight)))
        self._read = partial(_examples_of_frame, self.schema, label, weight)

    def head(self) -> Sample:
        head = _sample(self._read(self._first_rows()))
        return self.sample() if head is None else head

    def _each_partition(self, work: Work) -> Iterable[Delayed]:
        for number, partition in enumerate(self._partitions):
            yield self._call(partial(_work_on, self._read, work, number), partition)

    def _call(self, function: Callable[..., object], *handles: Delayed) -> Delayed:
        return dask.delayed(function, pure=False)(*handles)

    def _fetch_all(self, handles: list[Delayed]) -> Sequence[Any]:
        return dask.compute(*handles)

    def _first_rows(self) -> pd.DataFrame:
        for partition in self._partitions:
            if len(head := self._call(methodcaller("head", _HEAD_ROWS), partition).compute()):
                return head
        raise fitting.no_rows_error()

    def _sample_cells(self, others: list[str]) -> CellSample:
        """Sample partitions from all over the frame. Each gives more than its share, as sizes may differ."""
        chosen = self._partitions[:: -(-len(self._partitions) // _MOST_SAMPLED_PARTITIONS)]
        sample_of = partial(_cells_of_frame, others, min(4 / len(chosen), 1))
        sample = CellSample.joined(
            self._fetch_all([self._call(sample_of, partition) for partition in chosen])
        )
        if not sample.rows:
            sample = CellSample.joined([sample_of(self._first_rows())])
        return sample._replace(rows=sample.rows * len(self._partitions) // len(chosen))


def _cells_of_frame(others: list[str], share: float, frame: pd.DataFrame) -> CellSample:
    return Frame(frame.drop(columns=others)).sample(share)


def _sample(batches: Iterable[Examples]) -> Sample | None:
    batches = iter(batches)
    first = next(batches, None)
    return None if first is None else draw_sample(chain([first], batches))


def _join_samples(*samples: Sample | None) -> Sample | None:
    found = [sample for sample in samples if sample is not None]
    return Sample.joined(found) if found else None


def _tally(settings: Settings, max_bytes: int | None, batches: Iterable[Examples]) -> BatchStats:
    return Classifier(settings).add_batches(batches, max_bytes).stats()


def _add(settings: Settings, max_bytes: int | None, *counts: BatchStats) -> BatchStats:
    return _holding(settings, max_bytes, counts).stats()


def _holding(settings: Settings, max_bytes: int | None, counts: Sequence[BatchStats]) -> Classifier:
    classifier = Classifier(settings)
    for stats in counts:
        classifier.add(stats)
    classifier.check_size(max_bytes)
    return classifier


def _require_dask_frame(frame: object) -> None:
    if not (dask.is_dask_collection(frame) and hasattr(frame, "columns")):
        raise DataError(
            f"expected a Dask DataFrame, not a {type(frame).__name__}: see dask.dataframe.from_pandas"
        )


def _require_columns(frame: dd.DataFrame | pd.DataFrame, names: Iterable[str]) -> None:
    for name in names:
        if name not in frame.columns:
            listed = ", ".join(map(repr, frame.columns[:30]))
            raise DataError(f"the frame has no column {name!r}; its columns are {listed}")


def _not_features(label: str, weight: str | None) -> list[str]:
    return [label] if weight is None else [label, weight]


def _plain_schema(options: Options, frame: pd.DataFrame) -> TextSchema | MatrixSchema:
    if options.input == TEXT:
        form = form_of(_with_token_lists(text_rows(frame)))
        return TextSchema(column=str(frame.columns[0]), form=form)
    is_named = all(isinstance(name, str) for name in frame.columns)
    return matrix_schema(options, frame.shape[1], tuple(frame.columns) if is_named else None)


def _rows_of_frame(schema: Schema, frame: pd.DataFrame) -> Rows:
    if isinstance(schema, TextSchema):
        if frame.shape[1] > 1:
            _require_columns(frame, [schema.column])
            frame = frame[schema.column]
        return schema.prepare(frame) if schema.form == STRINGS else _with_token_lists(schema.prepare(frame))
    if not isinstance(schema, MatrixSchema):
        return schema.prepare(frame)
    if schema.names:
        _require_columns(frame, schema.names)
        frame = frame[list(schema.names)]
    if schema.holds == CATEGORIES:
        return schema.prepare(frame.astype(object).to_numpy(na_value=None))
    for name, dtype in frame.dtypes.items():
        if dtype.kind not in "fiub":
            raise DataError(f"column {name!r} holds {dtype}, not numbers: drop it, or use TableClassifier")
    return schema.prepare(frame.to_numpy(float, na_value=float("nan")))


def _with_token_lists(rows: Rows) -> Rows:
    """Dask turns a column of Python lists into their strings. Turn them back, if every cell is one."""
    if form_of(rows) != STRINGS:
        return rows
    cells = strings_of(rows)
    if not any(cells) or not all(_LIST.fullmatch(cell) for cell in cells if cell):
        return rows
    if not all(_PYTHON_LIST.fullmatch(cell) for cell in cells if cell):
        raise DataError(
            "Dask has turned arrays of tokens into strings: give lists, or build the frame under"
            ' dask.config.set({"dataframe.convert-string": False})'
        )
    return [ast.literal_eval(f"[{cell[1:-1]}]") for cell in cells]


def _examples_of_frame(schema: Schema, label: str, weight: str | None, frame: pd.DataFrame) -> list[Examples]:
    if not len(frame):
        return []
    rows = _rows_of_frame(schema, frame.drop(columns=_not_features(label, weight)))
    examples = Examples.of(rows, frame[label], None if weight is None else frame[weight])
    return [examples] if len(examples.codes) else []


@contextmanager
def _in_partition(number: int) -> Iterator[None]:
    """Messages count rows from the start of their partition."""
    try:
        yield
    except DataError as error:
        raise DataError(f"partition {number}: {error}") from None


def _work_on(
    read: Callable[[pd.DataFrame], list[Examples]], work: Work, number: int, frame: pd.DataFrame
) -> object:
    with _in_partition(number):
        return work(read(frame))


def _predict_frame(
    frame: pd.DataFrame, classifier: Classifier, empty: pd.DataFrame, partition_info: Any = None
) -> pd.DataFrame:
    import pandas

    if not len(frame):
        return empty
    with _in_partition(partition_info["number"]):
        columns = as_arrow(
            Decider(classifier, Rule()).answers(_rows_of_frame(classifier.settings.schema, frame))
        )
    columns[PREDICTION] = columns[PREDICTION].dictionary_decode()
    cells = {name: column.to_numpy(zero_copy_only=False) for name, column in columns.items()}
    return pandas.DataFrame(cells, index=frame.index).astype(empty.dtypes)
