"""Fitting and predicting on Dask. Workers tally their partitions, and only samples and tallies travel."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from tallybayes.classifier import files, fitting
from tallybayes.classifier.core import Classifier, Counted
from tallybayes.classifier.options import TABLE, TEXT, Options
from tallybayes.classifier.recipes import matrix_outline
from tallybayes.classifier.settings import Settings
from tallybayes.errors import DataError, MissingExtraError
from tallybayes.features.examples import Examples, Label
from tallybayes.features.kinds import table_outline
from tallybayes.features.matrices import CATEGORIES, MatrixFeatures
from tallybayes.features.rows import Rows
from tallybayes.features.text import TextFeatures, form_of, text_rows
from tallybayes.io.labels import Labels
from tallybayes.io.options import ReadOptions
from tallybayes.io.source import Source
from tallybayes.tuning.sample import Sample, draw_sample

try:
    import dask
except ImportError:
    raise MissingExtraError("training on a cluster", "dask") from None

_FAN_IN = 4


def fit(model: Any, frame: Any, label: str, weight: str | None = None) -> Any:
    """Fit `model` to a Dask DataFrame, as `model.fit` would to the whole of it, and return it."""
    for name in filter(None, [label, weight]):
        if name not in frame.columns:
            raise DataError(
                f"the frame has no column {name!r}; its columns are {', '.join(map(str, frame.columns))}"
            )
    plan, partitions, others = model.plan(), frame.to_delayed(), [label, *filter(None, [weight])]
    if isinstance(plan, Settings):
        outline = plan.features
    else:
        outline = _first_found(partial(_outline_of_frame, plan, others), partitions)
    data = ClusterData(partitions, partial(_examples_of_frame, outline, label, weight))
    classifier = fitting.fit_to_plan(plan, outline, data)
    classifier.rescore(replace(classifier.settings, label_column=str(label)))
    return model.adopt(classifier)


def predict(model: Any, frame: Any) -> Any:
    """A lazy Dask DataFrame with the frame's index: `prediction`, then `p_<class>` for each class."""
    import pandas

    classifier = model.classifier_
    meta = pandas.DataFrame({files.PREDICTION: classifier.parameters.labels[:0]}, index=frame._meta.index)
    meta[[f"p_{label}" for label in classifier.labels]] = 0.0
    return frame.map_partitions(_predict_frame, dask.delayed(classifier, traverse=False), meta, meta=meta)


class ClusterData:
    """Partitions, which `read` turns into batches of examples wherever they are."""

    def __init__(self, partitions: Sequence[Any], read: Callable[[Any], Iterable[Examples]]) -> None:
        self._partitions, self._read = partitions, read

    def head(self) -> Sample:
        return _first_found(partial(_head, self._read), self._partitions)

    def sample(self) -> Sample:
        sample = self._reduce(partial(_sample, self._read), _join_samples)
        if sample is None:
            raise fitting.no_rows_error()
        return sample

    def tally(self, settings: Settings, room: int | None) -> Classifier:
        counted = self._reduce(partial(_tally, self._read, settings, room), partial(_add, settings, room))
        return _holding(settings, [counted])

    def _reduce(self, each: Callable[[Any], Any], combine: Callable[..., Any]) -> Any:
        level = [dask.delayed(each)(partition) for partition in self._partitions]
        while len(level) > 1:
            groups = [level[start : start + _FAN_IN] for start in range(0, len(level), _FAN_IN)]
            level = [dask.delayed(combine)(*group) if len(group) > 1 else group[0] for group in groups]
        return level[0].compute()


@dataclass(frozen=True)
class ClusterFiles:
    """Labelled files at paths that every worker can read. Each is a partition."""

    paths: tuple[str, ...]
    options: ReadOptions
    features: Any
    label: str
    weight: str | None

    def data(self, known: Sequence[Label]) -> tuple[ClusterData, Labels, int]:
        """Also the labels, whose spelling all workers must agree on first, and the number of rows without one."""
        found = dask.compute(*map(dask.delayed(self._labels), self.paths))
        labels = Labels(known)
        agreed = [labels.label(spelling) for spellings, _ in found for spelling in spellings]
        data = ClusterData(self.paths, partial(self._examples, list(dict.fromkeys([*known, *agreed]))))
        return data, labels, sum(unlabelled for _, unlabelled in found)

    def _open(self, path: str) -> Source:
        return Source([path], self.options, files.expected_columns(self.features), self.label)

    def _labels(self, path: str) -> tuple[list[str], int]:
        labels, spellings, unlabelled = Labels(), dict[str, None](), 0
        with self._open(path) as source:
            for batch in source.batches({self.label: "raw"}):
                found, codes = labels.read(batch.table[self.label])
                spellings |= dict.fromkeys(map(str, found))
                unlabelled += int((codes < 0).sum())
        return [*spellings, *labels.respelt], unlabelled

    def _examples(self, known: Sequence[Label], path: str) -> Iterator[Examples]:
        with self._open(path) as source:
            yield from files.LabelledFiles(source, self.features, self.label, known, self.weight)()


def connect(address: str) -> Any:
    """A client, which Dask uses until it is closed."""
    from distributed import Client

    try:
        return Client(address, timeout=10)
    except (OSError, ValueError) as error:
        raise DataError(f"no Dask scheduler answers at {address}: {error}") from None


def map_on_workers(
    client: Any, work: Callable[[Any, Any], Any], shared: Any, items: Sequence[Any]
) -> Iterator[Any]:
    """`work(shared, item)` for each item in order, with few enough under way that results don't pile up."""
    ahead, held = (
        2 * max(sum(client.nthreads().values()), 1),
        client.compute(dask.delayed(shared, traverse=False)),
    )
    futures = [client.submit(work, held, item, pure=False) for item in items[:ahead]]
    for place in range(len(items)):
        futures += [client.submit(work, held, item, pure=False) for item in items[place + ahead :][:1]]
        yield futures.pop(0).result()


def _first_found(find: Callable[[Any], Any], partitions: Sequence[Any]) -> Any:
    for partition in partitions:
        if (found := dask.delayed(find)(partition).compute()) is not None:
            return found
    raise fitting.no_rows_error()


def _head(read: Callable[[Any], Iterable[Examples]], partition: Any) -> Sample | None:
    first = next(iter(read(partition)), None)
    return None if first is None else fitting.LocalData(lambda: [first]).head()


def _sample(read: Callable[[Any], Iterable[Examples]], partition: Any) -> Sample | None:
    batches = read(partition)
    return draw_sample(batches) if batches != [] else None


def _join_samples(*samples: Sample | None) -> Sample | None:
    found = [sample for sample in samples if sample is not None]
    return Sample.joined(found) if found else None


def _tally(
    read: Callable[[Any], Iterable[Examples]], settings: Settings, room: int | None, partition: Any
) -> Counted:
    return Classifier(settings).absorb(read(partition), room).counted()


def _add(settings: Settings, room: int | None, *counts: Counted) -> Counted:
    classifier = _holding(settings, counts)
    classifier.check_room(room)
    return classifier.counted()


def _holding(settings: Settings, counts: Sequence[Counted]) -> Classifier:
    classifier = Classifier(settings)
    for counted in counts:
        classifier.add(counted)
    return classifier


def _outline_of_frame(options: Options, others: list[str], frame: Any) -> Any:
    if not len(frame):
        return None
    frame = frame.drop(columns=others)
    if options.input == TABLE:
        return table_outline(frame, dict(options.columns or ()))
    if options.input == TEXT:
        return TextFeatures((), column=str(frame.columns[0]), form=form_of(text_rows(frame)))
    return matrix_outline(options, frame.shape[1], tuple(map(str, frame.columns)))


def _rows_of_frame(features: Any, frame: Any) -> Rows:
    if isinstance(features, TextFeatures):
        return features.prepare(frame.get(features.column, frame))
    if not isinstance(features, MatrixFeatures):
        return features.prepare(frame)
    if missing := [name for name in features.names or () if name not in map(str, frame.columns)]:
        raise DataError(f"the frame has no column {missing[0]!r}")
    frame = frame.rename(columns=str)[list(features.names)] if features.names else frame
    return features.prepare(
        frame.to_numpy(object if features.holds == CATEGORIES else float, na_value=float("nan"))
    )


def _examples_of_frame(features: Any, label: str, weight: str | None, frame: Any) -> list[Examples]:
    if not len(frame):
        return []
    rows = _rows_of_frame(features, frame.drop(columns=[label, *filter(None, [weight])]))
    examples = Examples.of(rows, frame[label], frame[weight] if weight else None)
    return [examples] if len(examples.codes) else []


def _predict_frame(frame: Any, classifier: Classifier, meta: Any) -> Any:
    import pandas

    if not len(frame):
        return meta
    columns = files.predictions(classifier, _rows_of_frame(classifier.settings.features, frame))
    columns[files.PREDICTION] = columns[files.PREDICTION].dictionary_decode()
    cells = {name: column.to_numpy(zero_copy_only=False) for name, column in columns.items()}
    return pandas.DataFrame(cells, index=frame.index).astype(meta.dtypes)
