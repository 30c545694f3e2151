import io
import subprocess
import sys

import matplotlib
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from cases import EXAMPLES, each_case
from matplotlib import pyplot
from matplotlib.contour import ContourSet
from matplotlib.patches import StepPatch
from matplotlib.text import Text
from scipy import stats
from sklearn import datasets, metrics
from sklearn.exceptions import NotFittedError

from tallybayes import GDA, GaussianNB, TableClassifier, TextClassifier, plots
from tallybayes.comparison import compare
from tallybayes.errors import TallyBayesError
from tallybayes.report.fonts import cjk_families

# Matplotlib only warns of a missing glyph, or of a layout that doesn't fit.
pytestmark = pytest.mark.filterwarnings("error")

WINE, KIND = datasets.load_wine(return_X_y=True, as_frame=True)
REVIEWS = pd.read_csv(EXAMPLES / "reviews.csv")


def texts(ax):
    ax.figure.savefig(io.BytesIO(), format="png", dpi=30)
    return [text.get_text() for text in ax.findobj(Text)]


def names(ticks):
    return [tick.get_text() for tick in ticks]


def boundary_points(ax):
    lines = [own for own in ax.collections if isinstance(own, ContourSet) and not own.filled]
    return np.concatenate([path.vertices for own in lines for path in own.get_paths()])


def lead(model, X):
    """Of the likeliest class over the next."""
    return np.diff(np.sort(model.predict_log_proba(X))[:, -2:])


@each_case()
def test_every_model_is_drawn_on_the_axes_given(case):
    X, y = case.data()
    model, axes = case.model.blank().fit(X, y), pyplot.subplots(3)[1]
    assert plots.confusion(model, X, y, ax=axes[0]) is axes[0]
    assert (
        list(map(int, names(axes[0].texts))) == metrics.confusion_matrix(y, model.predict(X)).ravel().tolist()
    )
    assert plots.evidence(model, X, 4, ax=axes[1]) is axes[1]
    assert sum(bar.get_width() for bar in axes[1].patches) == pytest.approx(model.explain(X)[4].log_odds)
    if not isinstance(model, TextClassifier):
        assert plots.distribution(model, X, y, 2, ax=axes[2]) is axes[2]
    assert len(pyplot.get_fignums()) == 1


def test_the_lines_drawn_are_scikit_learns():
    X, y = datasets.load_breast_cancer(return_X_y=True)
    model = GaussianNB().fit(X := X[:, :2], y)
    chances = model.predict_proba(X)[:, 1]
    curve = plots.roc(model, X, y, label=1).lines[0].get_data()
    np.testing.assert_allclose(curve, metrics.roc_curve(y, chances, drop_intermediate=False)[:2])
    ax = plots.precision_recall(model, X, y, label=1)
    precisions, recalls, _ = metrics.precision_recall_curve(y, chances)
    np.testing.assert_allclose(ax.lines[0].get_data(), [recalls[::-1], precisions[::-1]])
    assert f"1 (AP {metrics.average_precision_score(y, chances):.3f})" in texts(ax)
    assert plots.calibration(model, X, y).get_xlabel() == "Probability of 0"


@pytest.mark.parametrize("model", [GDA(), GDA("per_class", priors=[0.8, 0.1, 0.1]), GaussianNB()], ids=repr)
def test_the_boundary_is_where_the_model_is_torn_given_just_those_columns(model):
    ax = plots.boundary(model.fit(WINE, KIND), WINE, KIND, ["Proline", 0])
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("proline", "alcohol")
    on_the_line = pd.DataFrame(boundary_points(ax), columns=["proline", "alcohol"])
    assert lead(model, on_the_line.reindex(columns=WINE.columns)).max() < 0.05


@pytest.mark.parametrize("classes", [2, 3])
def test_fishers_plane_loses_nothing_of_a_shared_covariance(classes):
    X, y = WINE[classes > KIND], KIND[classes > KIND]
    model = GDA().fit(X, y)
    ax = plots.boundary(model, X, y)
    points = np.asarray(ax.collections[-1].get_offsets())
    np.testing.assert_allclose(points[:, : classes - 1], model.transform(X))
    flat = GDA().fit(points, y)
    np.testing.assert_allclose(flat.covariance_, np.eye(2), atol=1e-9)
    np.testing.assert_allclose(flat.predict_proba(points), model.predict_proba(X), atol=1e-9)
    assert lead(flat, boundary_points(ax)).max() < 0.05


def test_the_rings_hold_half_and_nine_tenths_of_a_class():
    model = GDA("per_class").fit(X := WINE.iloc[:, :2], KIND)
    for line, share in zip(plots.boundary(model, X, KIND).lines, [0.5, 0.9], strict=False):
        gaps = line.get_xydata() - model.means_[0]
        squares = (gaps @ np.linalg.inv(model.covariance_[0]) * gaps).sum(axis=1)
        np.testing.assert_allclose(stats.chi2.cdf(squares, 2), share)


def test_a_boundary_takes_gaps_constants_and_classes_with_no_rows():
    X = WINE.assign(constant=1.0).mask(np.random.default_rng(0).random((len(WINE), 14)) < 0.1)
    model = GDA().partial_fit(X, KIND, classes=[0, 1, 2, 3])
    assert len(plots.boundary(model, X, KIND).collections[-1].get_offsets()) == len(X)
    ax = plots.boundary(model, X, KIND, [0, 1])
    assert len(ax.collections[-1].get_offsets()) == len(X.iloc[:, :2].dropna())
    assert len(ax.lines) == 2 * 3
    with pytest.raises(TallyBayesError, match="'constant' is constant"):
        plots.boundary(model, X, KIND, [0, "constant"])


def test_a_distribution_has_each_classs_histogram_and_fitted_normal():
    model = GaussianNB().fit(WINE, KIND)
    ax = plots.distribution(model, WINE, KIND, "alcohol")
    for kind, (steps, bell) in enumerate(zip(ax.findobj(StepPatch), ax.lines, strict=True)):
        own, (heights, edges, _) = WINE.alcohol[kind == KIND], steps.get_data()
        np.testing.assert_allclose(heights * len(own), np.histogram(own, edges)[0])
        density = stats.norm.pdf(bell.get_xdata(), own.mean(), own.std(ddof=0))
        np.testing.assert_allclose(bell.get_ydata(), density * (edges[1] - edges[0]))


def test_categories_are_shares_of_each_class_and_dates_are_dates():
    days = pd.date_range("2024-03-01", periods=6, freq="10D")
    X, y = pd.DataFrame({"plan": ["Free", "free", "Free", None, "pro", "Free"], "day": days}), list("aaaabb")
    model = TableClassifier({"plan": "category"}).fit(X, y)
    ax = plots.distribution(model, X, y, "plan")
    assert names(ax.get_legend().texts) == ["Free", "missing", "pro"]
    assert [bar.get_width() for bar in ax.patches] == [0.75, 0.5, 0.25, 0, 0, 0.5]
    assert any(text.startswith("2024-03-") for text in texts(plots.distribution(model, X, y, "day")))


def test_telling_words_are_the_models():
    model = TextClassifier().fit(REVIEWS.text, REVIEWS.label)
    ax = plots.telling_words(model, 3, classes=["good", "bad"])
    drawn = zip(names(ax.get_yticklabels()), [bar.get_width() for bar in ax.patches], strict=True)
    assert list(drawn) == model.top_words("good", 3) + model.top_words("bad", 3)


def test_a_tables_text_column_is_chosen_by_name():
    X = {"title": ["red red", "blue blue"] * 3, "body": ["up up", "down down"] * 3}
    model = TableClassifier({"title": "text", "body": "text"}).fit(X, ["a", "b"] * 3)
    assert names(plots.telling_words(model, column="body").get_yticklabels()) == ["up", "down"]


@pytest.mark.parametrize("classes", [26, 45])
def test_many_classes_are_named_up_to_thirty(classes):
    X, codes = datasets.make_blobs(20 * classes, 4, centers=classes, cluster_std=3, random_state=0)
    y = np.char.add("class", codes.astype(str))
    model, writer = GDA().fit(X, y), TextClassifier("multinomial").fit([f"word{code}" for code in codes], y)
    drawn = [plots.boundary(model, X, y), plots.distribution(model, X, y, 0), plots.confusion(model, X, y)]
    for ax in [*drawn, plots.telling_words(writer)]:
        assert len(set(texts(ax)) & set(y)) == min(classes, 30)
    assert names(plots.roc(model, X, y).get_legend().texts)[-1].startswith(f"{min(classes, 30) - 4} more")


@pytest.mark.parametrize("label", ["_hidden", "$\\mathdefault{\\frac{$", "$5 <b>or</b> $6", "好评"])
def test_labels_stay_text_and_rcparams_stay_as_they_were(label):
    if not label.isascii() and not cjk_families():
        pytest.skip("no Chinese font is installed")
    before = dict(matplotlib.rcParams)
    X, y = WINE.rename(columns={"alcohol": label}), np.array([label, "b", "c"])[KIND]
    model = GDA().fit(X, y)
    for ax in (
        plots.boundary(model, X, y, [0, 1]),
        plots.distribution(model, X, y, 0),
        plots.confusion(model, X, y),
        plots.roc(model, X, y),
        plots.calibration(model, X, y, label=label),
        plots.evidence(model, X, top=13),
    ):
        texts(ax)
        showing = [text for text in ax.findobj(Text) if label in text.get_text()]
        assert showing and not any(text.get_parse_math() for text in showing)
    assert dict(matplotlib.rcParams) == before


def test_a_font_installed_after_matplotlib_listed_them_is_found(monkeypatch):
    if not (families := cjk_families()):
        pytest.skip("no Chinese font is installed")
    manager = matplotlib.font_manager.fontManager
    monkeypatch.setattr(manager, "ttflist", [font for font in manager.ttflist if "DejaVu" in font.name])
    assert cjk_families.__wrapped__() == families


@pytest.mark.parametrize(
    ("X", "y", "ours"),
    [(REVIEWS.text, REVIEWS.label, "complement"), (WINE.to_numpy()[:, :3], KIND, "qda")],
    ids=["texts", "numbers"],
)
def test_learning_curves_from_python(X, y, ours):
    result = compare(X, y, folds=2)
    ax = plots.learning_curves(result)
    lines = dict(zip(names(ax.get_legend().texts), ax.lines, strict=True))
    assert {name: list(line.get_ydata()) for name, line in lines.items()} == {
        model["name"]: model["curve"] for model in result["models"]
    }
    assert (lines[ours].get_linestyle(), lines["linear SVM"].get_linestyle()) == ("-", "--")


@pytest.mark.parametrize("holder", [list, pa.array, np.array])
def test_compare_knows_texts_in_any_container(holder):
    result = compare(holder(REVIEWS.text.tolist()), REVIEWS.label, folds=2, learning_curves=False)
    assert "bernoulli" in [model["name"] for model in result["models"]]


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda gda, text: plots.roc(object(), WINE, KIND), "takes a fitted tallybayes model"),
        (lambda gda, text: plots.roc(gda, WINE, KIND, ax=pyplot.subplots(2)[1]), "one Matplotlib Axes"),
        (lambda gda, text: plots.roc(gda, WINE, KIND[:5]), "178 rows, but 5 labels"),
        (lambda gda, text: plots.roc(gda, WINE, KIND.astype(str)), "none of the model's classes"),
        (lambda gda, text: plots.roc(gda, WINE[:5], KIND[:5]), "some that are not"),
        (lambda gda, text: plots.roc(gda, WINE, KIND, label=7), "no class 7"),
        (lambda gda, text: plots.confusion(text, [], []), "no rows"),
        (lambda gda, text: plots.boundary(gda, WINE, KIND, [0, 0]), "two different columns"),
        (lambda gda, text: plots.boundary(gda, WINE, KIND, ["ash", "oak"]), "'oak' is not among"),
        (lambda gda, text: plots.boundary(text, ["a"], ["bad"]), "needs a Gaussian model"),
        (lambda gda, text: plots.boundary(GaussianNB().fit(WINE, KIND), WINE, KIND, "fisher"), "name two"),
        (lambda gda, text: plots.distribution(text, ["a"], ["bad"], 0), "it has none"),
        (lambda gda, text: plots.distribution(gda, WINE * np.nan, KIND, "ash"), "has no value"),
        (lambda gda, text: plots.telling_words(gda), "no words"),
        (lambda gda, text: plots.telling_words(text, 0), "top must be"),
        (lambda gda, text: plots.telling_words(text, classes="bad"), "must be a list"),
        (lambda gda, text: plots.evidence(text, ["a"], 1), "from 0 to 0"),
        (lambda gda, text: plots.learning_curves(gda), "the result of"),
        (lambda gda, text: compare(["a", "b"], [1, 1]), "two or more classes"),
    ],
)
def test_mistakes_are_explained(mistake, message):
    with pytest.raises(TallyBayesError, match=message):
        mistake(GDA().fit(WINE, KIND), TextClassifier("multinomial").fit(REVIEWS.text, REVIEWS.label))


def test_an_unfitted_model_says_so():
    with pytest.raises(NotFittedError):
        plots.confusion(GDA(), WINE, KIND)


def test_without_the_extra_the_import_says_what_to_install():
    code = "import sys; sys.modules['matplotlib'] = None; from tallybayes import plots"
    assert (
        "needs tallybayes[plot]"
        in subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr
    )
