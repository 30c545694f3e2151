"""Refit the spam filter's blend and rewrite `mail/weights.py`: python -m benchmarks.mail_weights

Only the first half of each corpus is read, so the messages that the benchmark scores play no part.
Within that half, filters of many sizes learn some messages and give evidence on others.
"""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks import mail_corpora
from tallybayes.mail import scoring, weights
from tallybayes.mail.fields import Extract, extract
from tallybayes.mail.store import IN_MEMORY, Store
from tallybayes.mail.terms import slots_by_message, terms_of
from tallybayes.tuning.blend import fit_blend

FOLDS = 10
SIZES = [(15, 15), (35, 15), (15, 35), (130, 70), (70, 130), (300, 300), (1000, 40), (30, 400)]  # ham, spam
DRAWS = 4
SCORED_A_DRAW = 150
DEFAULT_WEIGHT = 0.15
STIFFNESS = 200.0
# Every view keeps some weight, since other people's mail will need views that these corpora don't.
LEAST_WEIGHT = 0.05


def splits(labels: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Rows to learn, and other rows to score."""
    random = np.random.default_rng(0)
    order = random.permutation(len(labels))
    for fold in range(FOLDS):
        yield np.setdiff1d(order, order[fold::FOLDS]), order[fold::FOLDS]
    for sizes in SIZES * DRAWS:
        scored, rest = np.split(random.permutation(len(labels)), [SCORED_A_DRAW])
        yield np.concatenate([rest[labels[rest] == label][:size] for label, size in enumerate(sizes)]), scored


def held_out_evidence(extracts: list[Extract], labels: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """For each split, the scored rows' labels, and their evidence shared out between FEW and MANY."""
    slots = slots_by_message(terms_of(extracts))
    for learnt, scored in splits(labels):
        store = Store(IN_MEMORY)
        for label in (0, 1):
            store.change(
                {extracts[row].identity: slots[row] for row in learnt if labels[row] == label}, label
            )
        counts = store.counts()
        evidence = scoring.evidence(terms_of([extracts[row] for row in scored]), counts)
        evidence = np.column_stack([evidence, np.ones(len(scored))])  # for the bias
        maturity = scoring.maturity(counts.messages)
        yield labels[scored], np.hstack([evidence * (1 - maturity), evidence * maturity])


def gather() -> tuple[np.ndarray, np.ndarray]:
    """Labels and evidence, from both corpora."""
    rows = []
    for name in mail_corpora.CORPORA:
        learning_half, _ = mail_corpora.halves(mail_corpora.for_accuracy(name))
        extracts = [extract(message, identify=True) for message, _ in learning_half]
        rows += held_out_evidence(extracts, np.array([int(spam) for _, spam in learning_half]))
    labels, evidence = map(np.concatenate, zip(*rows, strict=True))
    return labels, evidence


def fit(labels: np.ndarray, evidence: np.ndarray) -> np.ndarray:
    """FEW and MANY: a weight for each view, and then the bias."""
    is_view = np.tile(np.arange(len(scoring.VIEWS) + 1) < len(scoring.VIEWS), 2)
    # The blend has one bias, and no weight below 0. So a column of -1 lets each size lower its own bias,
    # and a last column, whose weight is held at 1, gives each view its least weight.
    columns = np.column_stack([evidence * np.where(is_view, 1, -1), evidence @ (LEAST_WEIGHT * is_view)])
    blend = fit_blend(
        np.stack([np.zeros_like(columns), columns], axis=2),
        labels,
        row_weights=np.ones(len(labels)),
        log_priors=np.zeros(2),
        defaults=np.append((DEFAULT_WEIGHT - LEAST_WEIGHT) * is_view, 1),
        l2_penalty=np.append(np.where(is_view, STIFFNESS, 0.1), 1e9),
    )
    fitted = blend.weights[:-1]
    bias = blend.biases[1] - blend.biases[0]
    return np.where(is_view, LEAST_WEIGHT + fitted, bias - fitted).reshape(2, -1)


def main() -> None:
    rows = zip((*scoring.VIEWS, "bias"), *fit(*gather()), strict=True)
    Path(weights.__file__).write_text(
        '"""The blend. Written by `python -m benchmarks.mail_weights`, from the first halves."""\n\n'
        "# Each view's weight when FEW messages have been learnt, and when MANY have.\nWEIGHTS = {\n"
        + "".join(f'    "{name}": ({round(few, 3)}, {round(many, 3)}),\n' for name, few, many in rows)
        + "}\n"
    )


if __name__ == "__main__":
    main()
