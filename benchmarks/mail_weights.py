"""Refit the spam filter's default weights and rewrite `mail/weights.py`: python -m benchmarks.mail_weights

Only the first half of each corpus's index is read. Within that half, filters of many sizes learn some
messages and score others. A user's store starts from these weights, and then fits its own.
"""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks import mail_corpora
from tallybayes.mail import scoring, weights
from tallybayes.mail.calibration import fit_log_odds
from tallybayes.mail.counts import HAM, SPAM, Counts, Sizes, changed, tallied
from tallybayes.mail.fields import extract
from tallybayes.mail.terms import SIZES_BYTES, VIEWS, Terms, terms_of
from tallybayes.tokens.tokenizer import LATEST_VERSION

FOLDS = 4
SIZES = {  # ham and spam
    "spamassassin": [
        *[(12, 12), (20, 20), (100, 100), (300, 300)],
        *[(20, 600), (100, 600), (1400, 12), (1400, 30), (1400, 100)],
    ],
    "ccert-6k": [(20, 20), (100, 100), (20, 500), (500, 30)],
}
# Shares of spamassassin in date order: learn up to the first, and score up to the second.
PERIODS = [(0.35, 0.7), (0.5, 1.0), (0.7, 1.0)]
DRAWS = 8
SCORED_A_DRAW = 600
DEFAULT_WEIGHT = 0.2
L2_PENALTY = 1000.0
# Every view keeps some weight, since other people's mail will need views that these corpora don't.
LEAST_WEIGHT = 0.05
GUESSED_WEIGHT = 0.3

Split = tuple[np.ndarray, np.ndarray]  # rows to learn, and other rows to score


def splits(name: str, labels: np.ndarray, by_date: np.ndarray) -> Iterator[Split]:
    random = np.random.default_rng(0)
    order = random.permutation(len(labels))
    for fold in range(FOLDS):
        yield np.setdiff1d(order, order[fold::FOLDS]), order[fold::FOLDS]
    for sizes in SIZES[name] * DRAWS:
        scored, rest = np.split(random.permutation(len(labels)), [SCORED_A_DRAW])
        yield np.concatenate([rest[labels[rest] == label][:size] for label, size in enumerate(sizes)]), scored
    for learnt, scored_end in PERIODS if name == "spamassassin" else []:
        earlier, later, _ = np.split(by_date, [int(learnt * len(labels)), int(scored_end * len(labels))])
        yield earlier, later


def score(records: list[bytes], labels: np.ndarray, split: Split) -> tuple[np.ndarray, np.ndarray]:
    """Return the scored rows' columns, and the features of the store's size beside each."""
    learnt, scored = split
    entries = np.zeros((0, 3), np.uint32)
    for label in (HAM, SPAM):
        slots = [records[row][SIZES_BYTES:] for row in learnt if labels[row] == label]
        entries = changed(entries, label, *tallied(slots))
    messages = tuple(np.bincount(labels[learnt]).tolist())
    terms = Terms.unpack([records[row] for row in scored])
    columns = scoring.columns_of(
        terms, Counts.of_entries(entries).find(terms.slots), Sizes(messages, messages)
    )
    return columns, np.tile(scoring.size_features(messages), (len(scored), 1))


def gather() -> list[np.ndarray]:
    """Return columns, size features, labels and row weights, from both corpora."""
    blocks = []
    for name in mail_corpora.CORPORA:
        corpus, _ = mail_corpora.halves(mail_corpora.for_accuracy(name))
        records = terms_of([extract(message, identify=True) for message, _ in corpus], LATEST_VERSION).pack()
        labels = np.array([int(spam) for _, spam in corpus])
        by_date = np.argsort([mail_corpora.arrival(message) for message, _ in corpus], kind="stable")
        for split in splits(name, labels, by_date):
            truth = labels[split[1]]
            balanced = (len(truth) / 2 / np.bincount(truth))[truth]
            blocks.append((*score(records, labels, split), truth, balanced))
    return [np.concatenate(arrays) for arrays in zip(*blocks, strict=True)]


def fit(rules: int, data: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Return the weights for few and for many messages, and the biases, for the views of these rules."""
    columns, features, labels, row_weights = data
    present = np.tile([view.since <= rules for view in VIEWS], 2) & scoring.IS_WEIGHED
    guessed = scoring.IS_GUESSED & present
    free = present & ~guessed
    fixed = LEAST_WEIGHT * free + GUESSED_WEIGHT * guessed
    # No weight may be negative, so each bias has two columns. The last column's weight is held at 1.
    design = [columns[:, free] * features[:, [0]], columns[:, free] * features[:, [1]], features, -features]
    count = 2 * free.sum()
    fitted, bias = fit_log_odds(
        np.column_stack([*design, columns @ fixed]),
        labels,
        row_weights,
        defaults=np.concatenate([np.full(count, DEFAULT_WEIGHT - LEAST_WEIGHT), np.zeros(4), [1]]),
        penalties=np.concatenate([np.full(count, L2_PENALTY), np.full(4, 0.1), [1e9]]),
        default_bias=0.0,
    )
    table = np.tile(fixed, (2, 1))
    table[:, free] += fitted[:count].reshape(2, -1)
    rising, falling = fitted[count:-1].reshape(2, -1)
    return table, rising - falling + bias


def main() -> None:
    data = gather()
    tables, biases = zip(fit(2, data), fit(1, data), strict=True)
    rows = zip(scoring.COLUMNS, np.concatenate(tables).T.round(3).tolist(), strict=True)
    Path(weights.__file__).write_text(
        '"""The default weights. Written by `python -m benchmarks.mail_weights`, from the first halves."""\n\n'
        "# Each column's weight with few messages and with many; then the same for messages of rules 1.\n"
        "WEIGHTS = {\n"
        + "".join(f'    "{name}": {tuple(values)},\n' for name, values in rows)
        + "}\n# The bias, likewise.\n"
        + f"BIASES = {tuple(tuple(row.round(3).tolist()) for row in biases)}\n"
    )


if __name__ == "__main__":
    main()
