"""The loops that score a bag of terms, whole or with each row left out. `term_scores` has the method."""

import math
from typing import Any

import numpy as np

from tallybayes.kernels import helper, kernel, prefetch

MULTINOMIAL, COMPLEMENT, BERNOULLI = range(3)

U = np.uint64  # an unsigned index spares Numba its test for negative ones
_WIDE = 8  # a term that more than an eighth of the classes have
_SLIGHT = 1 / 80
_BLOCK = 4096  # terms
RELATIVE_TOLERANCE = 1e-12  # relative: what subtracting fractional weights leaves of nothing


@helper
def others(whole: Any, part: Any) -> Any:
    """`whole - part`, never below zero nor a speck above it. For numbers or arrays."""
    return (whole - part) * (whole - part > RELATIVE_TOLERANCE * whole)


@helper
def term_score(event: int, held: float, rest: float, alpha: float) -> float:
    """A term's unnormalised score, from its count in the class and the count that the event contrasts it with.

    That is the term in other classes (complement), or the class's rows without the term (Bernoulli).
    Given totals, and α·|V| for α, it is the multinomial's and the complement's normaliser too.
    """
    if event == MULTINOMIAL:
        return np.log(held + alpha)
    if event == COMPLEMENT:
        return -np.log(rest + alpha)
    return np.log(held + alpha) - np.log(rest + alpha)


@helper
def _class_score(event: int, total: float, grand_total: float, rows: float, alpha: float, size: int) -> float:
    """What each unit of a known term adds to a class, whichever term it is."""
    if event == BERNOULLI:
        return term_score(event, 0.0, rows, alpha)
    return -term_score(event, total, others(grand_total, total), alpha * max(size, 1))


@helper
def _log_of_loss(x: float) -> float:
    """-log(1 - x) for x below `_SLIGHT`, to the last digit and several times quicker."""
    square = x * x
    return x + square * (
        (1 / 2 + x * (1 / 3)) + square * ((1 / 4 + x * (1 / 5)) + square * (1 / 6 + x * (1 / 7)))
    )


@helper
def _idf(document_frequency: float, rows: float) -> float:
    return math.log((rows + 1.0) / (document_frequency + 0.5))


@helper
def _sum_run(values: np.ndarray, start: int, length: int, measure: int) -> float:
    total = 0.0
    for entry in range(start, start + length):
        total += values[U(entry), measure]
    return total


@helper
def _add_lifts(
    first: np.ndarray,
    classes: np.ndarray,
    held: np.ndarray,
    rows: np.ndarray,
    view: np.ndarray,
    weight: float,
    lifts: np.ndarray,
    unseen: np.ndarray,
) -> None:
    """Add each packed entry's lift, and each term's score for a class that never saw it."""
    event = int(view[0])
    alpha = view[1]
    measure = int(view[2])
    if weight == 0:
        return
    baseline = math.log(alpha) if event == MULTINOMIAL else 0.0
    for term in range(len(unseen)):
        whole = 0.0
        if event == COMPLEMENT and first[term] < first[term + 1]:
            whole = _sum_run(held, first[term], first[term + 1] - first[term], measure)
            baseline = term_score(event, 0.0, whole, alpha)
        unseen[term] += weight * baseline
        for entry in range(first[term], first[term + 1]):
            in_class = held[U(entry), measure]
            below = baseline
            if event == BERNOULLI:
                whole = rows[classes[entry]]
                below = term_score(event, 0.0, whole, alpha)
            lifts[U(entry)] += weight * (term_score(event, in_class, others(whole, in_class), alpha) - below)


@helper
def _pack(
    runs: np.ndarray, classes: np.ndarray, values: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The bag's entries side by side, since the table has them scattered: where each term's start, and they."""
    first = np.empty(len(runs) + 1, np.int64)
    first[0] = 0
    for term in range(len(runs)):
        first[term + 1] = first[term] + runs[term, 1]
    packed = np.empty(first[len(runs)], np.int32)
    held = np.empty((first[len(runs)], values.shape[1]))
    for term in range(len(runs)):
        coming = runs[min(term + 8, len(runs) - 1), 0]
        prefetch(classes, coming)
        prefetch(values, coming)
        for offset in range(runs[term, 1]):
            source = U(runs[term, 0] + offset)
            target = U(first[term] + offset)
            packed[target] = classes[source]
            held[target, 0] = values[source, 0]
            for measure in range(1, values.shape[1]):
                held[target, measure] = values[source, measure]
    return first, packed, held


@helper
def _spread(
    first: np.ndarray, classes: np.ndarray, lifts: np.ndarray, width: int
) -> tuple[np.ndarray, np.ndarray]:
    """Terms that many classes have are quicker to add as whole rows: each one's row, or 0, and the rows."""
    places = np.zeros(len(first) - 1, np.int32)
    count = 1
    for term in range(len(places)):
        is_wide = _WIDE * (first[term + 1] - first[term]) > width
        places[term] = count * is_wide
        count += is_wide
    table = np.zeros((count, width))
    for term in range(len(places)):
        for entry in range(first[term], first[term + 1] if places[term] else 0):
            table[U(places[term]), U(classes[U(entry)])] = lifts[U(entry)]
    return places, table


@kernel
def derive_lifts(
    runs: np.ndarray,
    classes: np.ndarray,
    values: np.ndarray,
    rows: np.ndarray,
    views: np.ndarray,
    weights: np.ndarray,
    out: np.ndarray,
) -> None:
    """Put each entry's lift and its term's unseen score, summed over the views, where `values` has the entry."""
    for start in range(0, len(runs), _BLOCK):
        block = runs[start : start + _BLOCK]
        first, packed, held = _pack(block, classes, values)
        lifts = np.zeros(len(packed))
        unseen = np.zeros(len(block))
        for index in range(len(views)):
            _add_lifts(first, packed, held, rows, views[index], weights[index], lifts, unseen)
        for term in range(len(block)):
            for offset in range(block[term, 1]):
                out[U(block[term, 0] + offset), 0] = lifts[U(first[term] + offset)]
                out[U(block[term, 0] + offset), 1] = unseen[term]


@kernel
def score_rows(
    indptr: np.ndarray,
    terms: np.ndarray,
    amounts: np.ndarray,
    runs: np.ndarray,
    classes: np.ndarray,
    values: np.ndarray,
    rows: np.ndarray,
    totals: np.ndarray,
    size: int,
    declared: np.ndarray,
    views: np.ndarray,
    weights: np.ndarray,
    derived: np.ndarray,
    by_term: bool,
    out: np.ndarray,
) -> None:
    """`derived` is what `derive_lifts` gave, or empty."""
    first, packed, held = _pack(runs, classes, derived if len(derived) else values)
    lifts = np.zeros(len(packed))
    unseen = np.zeros(len(runs))
    if len(derived):
        for entry in range(len(packed)):
            lifts[entry] = held[entry, 0]
        for term in range(len(runs)):
            unseen[term] = held[U(first[term]), 1] if runs[term, 1] else 0.0
    term_weights = np.zeros(len(runs))
    per_unit = np.zeros(len(rows))
    sums = np.zeros(len(rows))
    wide = np.empty(len(runs) + 4, np.uint64)
    narrow = np.empty(len(runs) + 1, np.uint64)
    shares = np.empty(len(runs) + 4)
    all_rows = 0.0
    for label in range(len(rows)):
        all_rows += rows[label]
    for index in range(len(views)):
        view = views[index]
        weight = weights[index]
        output = min(index, out.shape[1] - 1)
        event = int(view[0])
        alpha = view[1]
        measure = int(view[2])
        query = int(view[3])
        if not len(derived):
            _add_lifts(first, packed, held, rows, view, weight, lifts, unseen)
        grand_total = _sum_run(totals, 0, len(rows), measure)
        for label in range(len(rows)):
            total = totals[label, measure]
            per_unit[label] += weight * _class_score(event, total, grand_total, rows[label], alpha, size)
        if out.shape[1] == 1 and index + 1 < len(views):
            following = views[index + 1]
            if following[3] == query and following[4] == view[4] and following[5] == view[5]:
                continue  # views that read a row alike share one pass over the rows
        for term in range(len(runs)):
            term_weights[term] = declared[term] if len(declared) else runs[term, 1] > 0
            if view[5] and term_weights[term]:
                term_weights[term] = _idf(_sum_run(held, first[term], runs[term, 1], 0), all_rows)
        places, table = _spread(first, packed, lifts, len(rows))
        for row in range(len(indptr) - 1):
            start = indptr[row]
            end = indptr[row + 1]
            scale = 1.0
            if view[4]:
                square = 0.0
                for cell in range(start, end):
                    square += (amounts[U(cell), query] * term_weights[U(terms[U(cell)])]) ** 2
                scale = 1.0 / math.sqrt(square) if square else 0.0
            for target in range(start, end) if by_term else range(row, row + 1):
                mass = shared = 0.0
                wides = narrows = 0
                for cell in range(target, target + 1) if by_term else range(start, end):
                    term = terms[U(cell)]
                    amount = amounts[U(cell), query] * term_weights[U(term)]
                    place = places[U(term)]
                    mass += amount
                    shared += amount * unseen[U(term)]
                    wide[U(wides)] = place
                    shares[U(wides)] = amount
                    narrow[U(narrows)] = cell
                    wides += place > 0
                    narrows += (place == 0) & (amount != 0)
                for at in range(wides, wides + 3):
                    wide[U(at)] = 0
                    shares[U(at)] = 0.0
                for at in range(0, wides, 4):  # four at a time, to load and store the sums less often
                    a = wide[U(at)]
                    b = wide[U(at + 1)]
                    c = wide[U(at + 2)]
                    d = wide[U(at + 3)]
                    p = shares[U(at)]
                    q = shares[U(at + 1)]
                    r = shares[U(at + 2)]
                    s = shares[U(at + 3)]
                    for label in range(len(rows)):
                        sums[label] += (p * table[a, label] + q * table[b, label]) + (
                            r * table[c, label] + s * table[d, label]
                        )
                for at in range(narrows):
                    term = terms[narrow[at]]
                    amount = amounts[narrow[at], query] * term_weights[U(term)]
                    for entry in range(first[U(term)], first[U(term + 1)]):
                        sums[U(packed[U(entry)])] += amount * lifts[U(entry)]
                for label in range(len(rows)):
                    out[U(target), output, label] += scale * (sums[label] + shared + mass * per_unit[label])
                    sums[label] = 0.0
        if index + 1 < len(views):
            lifts = np.zeros(len(packed))
            unseen = np.zeros(len(runs))
            per_unit = np.zeros(len(rows))


@kernel
def score_left_out(
    indptr: np.ndarray,
    terms: np.ndarray,
    amounts: np.ndarray,
    runs: np.ndarray,
    classes: np.ndarray,
    values: np.ndarray,
    rows: np.ndarray,
    totals: np.ndarray,
    size: int,
    declared: np.ndarray,
    views: np.ndarray,
    labels: np.ndarray,
    weights: np.ndarray,
    out: np.ndarray,
) -> None:
    first, packed, counts = _pack(runs, classes, values)
    wholes = np.empty(len(runs))
    document_frequency = np.empty(len(runs))
    all_rows = 0.0
    for label in range(len(rows)):
        all_rows += rows[label]
    for index in range(len(views)):
        view = views[index]
        event = int(view[0])
        alpha = view[1]
        measure = int(view[2])
        query = int(view[3])
        lifts = np.zeros(len(packed))
        unseen = np.zeros(len(runs))
        _add_lifts(first, packed, counts, rows, view, 1.0, lifts, unseen)
        for term in range(len(runs)):
            wholes[term] = _sum_run(counts, first[term], runs[term, 1], measure)
            document_frequency[term] = _sum_run(counts, first[term], runs[term, 1], 0)
        grand_total = _sum_run(totals, 0, len(rows), measure)
        for row in range(len(indptr) - 1):
            true_class = labels[row]
            weight = weights[row]
            sums = out[row, index]
            own_rows = others(rows[true_class], weight)
            own_unseen = math.log(alpha) if event == MULTINOMIAL else term_score(event, 0.0, own_rows, alpha)
            mass = shared = square = taken = own_sum = 0.0
            vanished = 0
            for cell in range(indptr[row], indptr[row + 1]):
                later = terms[U(min(cell + 8, len(terms) - 1))]
                coming = terms[U(min(cell + 4, len(terms) - 1))]
                prefetch(first, later)
                prefetch(wholes, later)
                prefetch(unseen, later)
                prefetch(packed, first[U(coming)])
                prefetch(lifts, first[U(coming)])
                prefetch(counts, first[U(coming)])
                term = terms[U(cell)]
                start = first[U(term)]
                end = first[U(term + 1)]
                if start == end:  # outside the dictionary
                    continue
                share = weight * amounts[U(cell), measure]
                taken += share
                whole = others(wholes[U(term)], share)
                if whole == 0 and not len(declared):
                    vanished += 1
                    if event != BERNOULLI:  # whose absence scores count the term, and are put right below
                        continue
                amount = amounts[U(cell), query]
                if view[5]:
                    amount *= _idf(
                        others(document_frequency[U(term)], weight * amounts[U(cell), 0]), all_rows - weight
                    )
                mass += amount
                square += amount * amount
                if event == COMPLEMENT:  # the row leaves the complement of every class but its own
                    baseline = term_score(event, 0.0, whole, alpha)
                    shared += amount * baseline
                    for entry in range(start, end):
                        label = packed[U(entry)]
                        held = counts[U(entry), measure]
                        lost = share * (label != true_class) / (others(wholes[U(term)], held) + alpha)
                        if lost < _SLIGHT:
                            score = lifts[U(entry)] + unseen[U(term)] + _log_of_loss(lost)
                        else:
                            score = term_score(event, 0.0, others(whole, held), alpha)
                        sums[U(label)] += amount * (score - baseline)
                    continue
                shared += amount * unseen[U(term)]
                held = 0.0
                for entry in range(start, end):
                    sums[U(packed[U(entry)])] += amount * lifts[U(entry)]
                    held += counts[U(entry), measure] * (packed[U(entry)] == true_class)
                own_sum += amount * (
                    term_score(event, others(held, share), others(own_rows, held), alpha) - own_unseen
                )
            if event != COMPLEMENT:
                sums[true_class] = own_sum
            scale = 1.0 / math.sqrt(square) if view[4] and square else 1.0
            for label in range(len(rows)):
                total = (
                    others(totals[label, measure], taken) if label == true_class else totals[label, measure]
                )
                left = own_rows if label == true_class else rows[label]
                per_unit = _class_score(
                    event, total, others(grand_total, taken), left, alpha, size - vanished
                )
                sums[label] = scale * (sums[label] + shared + mass * per_unit)
                if event == BERNOULLI:
                    sums[label] += vanished * (math.log(left + 2 * alpha) - math.log(alpha))
