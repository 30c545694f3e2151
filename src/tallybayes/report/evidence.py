"""Plots of evidence: the words that tell the classes apart, and what decided one prediction."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Patch

from tallybayes.analysis import summary
from tallybayes.analysis.explanation import Explanation, leading
from tallybayes.classifier.core import Classifier
from tallybayes.data.examples import Label
from tallybayes.errors import TallyBayesError
from tallybayes.report import style
from tallybayes.report.columns import find

MOST_CLASSES_AS_BARS = 4
Words = dict[Label, list[tuple[str, float]]]  # each class's words, with their log-ratios against the rest


def text_columns(classifier: Classifier) -> list[str]:
    """Those whose words the model can spell."""
    return list(summary.vocabularies(classifier))


def words_of(classifier: Classifier, column: str | int, top: int, places: list[int] | None = None) -> Words:
    """For the classes at `places`, or for the largest."""
    if not (names := text_columns(classifier)):
        raise TallyBayesError("this model has no words to show: it reads no text, or its words are hashed")
    vocabulary = summary.vocabularies(classifier)[names[find(column, names, "text columns")]]
    if places is None:
        places = sorted(np.argsort(-classifier.class_weights, kind="stable")[: style.MOST_CLASSES].tolist())
    return {classifier.labels[place]: vocabulary.top_words(place, top) for place in places}


def telling_words(words: Words, ax: Axes | None = None) -> Axes:
    if not any(words.values()):
        raise TallyBayesError("no word is commoner in one of these classes than in the others")
    return (_word_bars if len(words) <= MOST_CLASSES_AS_BARS else _word_grid)(words, ax)


def evidence(explanation: Explanation, top: int, ax: Axes | None = None) -> Axes:
    items = leading(explanation, top)
    amounts = np.array([amount for *_, amount in items])
    longest = 1.2 * np.abs(amounts[np.isfinite(amounts)]).max(initial=1e-9)  # a prior of 0 gives an infinity
    ax = style.axes(ax, height=style.height_for(len(items)))
    bars = ax.barh(
        range(len(items)),
        np.nan_to_num(amounts, posinf=longest, neginf=-longest),
        color=[style.BLUE if amount > 0 else style.VERMILION for amount in amounts],
    )
    ax.bar_label(bars, [f"{amount:+.2f}" for amount in amounts], padding=3, fontsize="small")
    ax.axvline(0, color=style.INK, linewidth=0.8)
    ax.use_sticky_edges = False
    ax.margins(x=0.25)
    style.label_rows(
        ax, [style.shown(f"{name} = {value}" if value else name, 32) for name, value, _ in items]
    )
    ax.spines["left"].set_visible(False)
    label = style.shown(explanation.label, 18)
    against = style.shown(explanation.against, 18)
    title = f"Why {label} (p = {explanation.probability:.3f})"
    return style.finished(ax, title, f"Log-odds against {against}")


def _word_bars(words: Words, ax: Axes | None) -> Axes:
    colours = style.colours(len(words))
    bars = [
        (*word, colour) for of_class, colour in zip(words.values(), colours, strict=True) for word in of_class
    ]
    spellings, ratios, bar_colours = zip(*bars, strict=True)
    ax = style.axes(ax, height=style.height_for(len(bars), 0.2))
    ax.barh(range(len(bars)), ratios, color=bar_colours)
    style.label_rows(ax, [style.shown(word, 18) for word in spellings])
    style.legend_beside(
        ax, [Patch(color=colour) for colour in colours], [style.shown(label, 18) for label in words]
    )
    return style.finished(ax, "The most telling words", "Log-ratio against the other classes")


def _word_grid(words: Words, ax: Axes | None) -> Axes:
    width = max(map(len, words.values()))
    ax = style.axes(ax, 2.2 + 1.05 * width, style.height_for(len(words)))
    ratios = np.zeros((len(words), width))
    for row, of_class in enumerate(words.values()):
        for column, (word, ratio) in enumerate(of_class):
            ratios[row, column] = ratio
            ax.text(column, row, style.shown(word, 13), ha="center", va="center", fontsize="small")
    across = np.arange(width + 1) - 0.5
    down = np.arange(len(words) + 1) - 0.5
    ax.pcolormesh(across, down, style.BLUES(0.55 * ratios / ratios.max()), edgecolors="white", linewidth=1)
    style.label_rows(ax, list(map(style.shown, words)))
    ax.set_xticks([])
    ax.spines[:].set_visible(False)
    return style.finished(ax, "The most telling words", "Darker words are rarer in the other classes")
