"""What the server does with one loaded model, apart from HTTP: plain data in, plain data out."""

import json
from collections.abc import Collection, Mapping
from dataclasses import fields, replace
from functools import lru_cache
from itertools import islice

from tallybayes.analysis.explain import as_plain, explain
from tallybayes.analysis.explanation import Explanation
from tallybayes.analysis.results import ModelSummary
from tallybayes.analysis.summary import summary
from tallybayes.classifier.answers import Answers, as_records
from tallybayes.classifier.core import Classifier
from tallybayes.classifier.decisions import Decider, Rule, checked_top
from tallybayes.classifier.shares import estimate_shares
from tallybayes.data.examples import Label
from tallybayes.data.rows import concatenate
from tallybayes.errors import TallyBayesError
from tallybayes.serving.rows import Json, RowError, RowReader, json_type

MOST_ROWS = 10_000
MOST_EXPLAINED_ROWS = 1000
MOST_VALUES = 2_000_000  # in a request's rows once their missing cells are filled in, or in its answer
_RULE_KEYS = tuple(field.name for field in fields(Rule))
_CACHED_RULES = 16
# Between them they take each path through the tokenizer.
_WARMING_TEXTS = ("Café 中文 😀 http://example.com 12", "")


class TooLargeError(TallyBayesError):
    """A request is past a stated limit."""


class Service:
    """A classifier, and the rule by which it decides unless a request gives its own.

    Another kind of model overrides `decider`, `answers` or `explanations`, and lists its requests' keys.
    """

    predict_keys: tuple[str, ...] = ("rows", *_RULE_KEYS, "adapt_priors", "keep_all")
    explain_keys: tuple[str, ...] = ("rows", "label", "against", "top")

    def __init__(self, classifier: Classifier, rule: Rule, rows_are_independent: bool = False) -> None:
        self._rows_are_independent = rows_are_independent  # so several requests' can be scored at once
        self.classifier = classifier
        self.reader = RowReader(classifier.settings)
        self._labels = {str(label): label for label in classifier.labels}  # JSON's keys are all strings
        self._rule = rule
        self._decider = self._new_decider({})
        self._decider_for = lru_cache(_CACHED_RULES)(lambda options: self._new_decider(json.loads(options)))

    def predict(self, request: Json) -> dict[str, Json]:
        """Answer `{"rows": [...]}` and its options with a record for each row."""
        rows = self.checked_rows(request, self.predict_keys, MOST_ROWS)
        keeps_rows = flag(request, "keep_all")
        options = {key: request[key] for key in _RULE_KEYS if key in request}
        reply: dict[str, Json] = {}
        if flag(request, "adapt_priors") and rows:
            if options.get("priors"):
                raise TallyBayesError("give either priors or adapt_priors")
            reply["priors"] = self.reader.apply(
                lambda prepared: estimate_shares(self.classifier, [prepared]), rows
            )
            decider = self._new_decider(options | reply)
        else:
            decider = self._decider_for(json.dumps(options)) if options else self._decider
        if len(rows) * decider.width > MOST_VALUES:
            raise TooLargeError(
                f"the answer would have over {MOST_VALUES:,} values: send fewer rows, or set top"
            )
        records = as_records(self.answers(request, decider)) if rows else []
        if keeps_rows:
            records = [self._with_row(at, records[at], row) for at, row in enumerate(rows)]
        return {"predictions": records} | reply

    def predict_together(self, requests: list[Json]) -> list[dict[str, Json]]:
        """Answer each request as `predict` does, scoring at once those with the same options. Any fault raises."""
        if len(requests) == 1 or not self._rows_are_independent:
            return list(map(self.predict, requests))
        replies: dict[int, dict[str, Json]] = {}
        groups: dict[str, list[int]] = {}
        for at, request in enumerate(requests):
            rows = self.checked_rows(request, self.predict_keys, MOST_ROWS)
            options = {key: request[key] for key in _RULE_KEYS if key in request}
            if rows and len(request) == len(options) + 1:
                groups.setdefault(json.dumps(options) if options else "", []).append(at)
            else:
                replies[at] = self.predict(request)
        for key, members in groups.items():
            decider = self._decider_for(key) if key else self._decider
            count = sum(len(requests[at]["rows"]) for at in members)
            if count * max(decider.width, len(self.reader.kinds)) > MOST_VALUES:
                replies |= {at: self.predict(requests[at]) for at in members}
                continue
            # Prepared apart, so that one client's cells can't change how another's are read.
            pieces = [self.reader.prepare(requests[at]["rows"]) for at in members]
            records = iter(as_records(decider.answers(concatenate(pieces))))
            for at, piece in zip(members, pieces, strict=True):
                replies[at] = {"predictions": list(islice(records, len(piece)))}
        return [replies[at] for at in range(len(requests))]

    def answers(self, request: dict[str, Json], decider: Decider) -> Answers:
        """Decide a checked request's rows, of which there is at least one."""
        return self.reader.apply(decider.answers, request["rows"], only_scores=True)

    def explain(self, request: Json) -> dict[str, Json]:
        """Answer `{"rows": [...]}` with the evidence in each row."""
        rows = self.checked_rows(request, self.explain_keys, MOST_EXPLAINED_ROWS)
        label = self._label(request.get("label"))
        against = self._label(request.get("against"))
        top = None if request.get("top") is None else min(checked_top(request["top"]), MOST_VALUES)
        if not rows:
            return {"explanations": []}
        return {"explanations": [as_plain(each, top) for each in self.explanations(request, label, against)]}

    def explanations(
        self, request: dict[str, Json], label: Label | None, against: Label | None
    ) -> list[Explanation]:
        """Explain a checked request's rows, of which there is at least one."""
        return self.reader.apply(lambda rows: explain(self.classifier, rows, label, against), request["rows"])

    def decider(self, rule: Rule) -> Decider:
        """Check a rule against the model."""
        return Decider(self.classifier, rule)

    def describe(self) -> ModelSummary:
        """Return the model's classes, columns, parts and estimate, as `inspect` gives them."""
        return summary(self.classifier)

    def example(self) -> dict[str, Json]:
        """Return a request that both `predict` and `explain` answer."""
        return {"rows": [self.reader.example()]}

    def warm(self) -> None:
        """Derive the parameters and run each loop that requests will, so that the first waits for neither."""
        [row] = self.example()["rows"]
        rows = [row, *_WARMING_TEXTS] if isinstance(row, str) else [row, row]
        for request in (self.example(), self.example() | {"rows": rows}):
            self.predict(request)
            self.predict_together([request, request])
            if len(self.classifier.labels) > 1:
                self.explain(request)

    def checked_rows(self, request: Json, keys: Collection[str], most: int) -> list[Json]:
        """Check a request's form and size, and return its rows."""
        if type(request) is not dict or type(request.get("rows")) is not list:
            raise TallyBayesError('the body must be an object with a list of rows, like {"rows": [...]}')
        if unknown := [key for key in request if key not in keys]:
            raise TallyBayesError(
                f"there is no option {unknown[0]!r:.60}; a request may have {', '.join(keys)}"
            )
        most = min(most, max(MOST_VALUES // len(self.reader.kinds), 1))
        if len(request["rows"]) > most:
            raise TooLargeError(f"the request has {len(request['rows']):,} rows, over the limit of {most:,}")
        return request["rows"]

    def _new_decider(self, options: dict[str, Json]) -> Decider:
        rule = replace(self._rule, **options)
        by_label = {
            name: {self._label(label): value for label, value in given.items()}
            for name in ("threshold", "priors")
            if isinstance(given := getattr(rule, name), Mapping)
        }
        return self.decider(replace(rule, **by_label))  # type: ignore[arg-type]

    def _label(self, name: Json) -> Json:
        if type(name) in (dict, list):
            raise TallyBayesError(f"a class is a string or a number, not {json_type(name)}")
        return self._labels.get(name, name)

    def _with_row(self, at: int, record: dict[str, Json], row: Json) -> dict[str, Json]:
        if type(row) is not dict:
            cells = row if self.classifier.settings.schema.input == "matrix" else [row]
            row = dict(zip(self.reader.kinds, cells, strict=True))
        if clashes := sorted(record.keys() & row.keys()):
            raise RowError(at, clashes[0], "it can't be kept, since the answer has a key of that name")
        return record | row


def flag(request: dict[str, Json], name: str) -> bool:
    if type(value := request.get(name, False)) is not bool:
        raise TallyBayesError(f"{name} must be true or false, not {value!r:.40}")
    return value
