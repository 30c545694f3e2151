"""Draws the manual's pictures: python docs/images/make.py"""

import csv
import io
from pathlib import Path

import pandas as pd
from matplotlib import pyplot
from matplotlib.figure import Figure
from PIL import Image
from sklearn.datasets import load_wine

from tallybayes import GDA, TextClassifier, plots

HERE = Path(__file__).resolve().parent
REVIEW = "Friendly driver, but cold and soggy pizza"


def overview() -> Figure:
    figure, (left, middle, right) = pyplot.subplots(1, 3, figsize=(12.5, 4), layout="constrained")

    wines, cultivars = load_wine(return_X_y=True, as_frame=True)
    cultivars = [f"cultivar {number + 1}" for number in cultivars]
    model = GDA("per_class").fit(wines, cultivars)
    plots.boundary(model, wines, cultivars, ["alcohol", "flavanoids"], ax=left)

    with open(HERE.parent.parent / "examples" / "reviews.csv", encoding="utf-8", newline="") as file:
        labels, texts = zip(*list(csv.reader(file))[1:], strict=True)
    reader = TextClassifier("multinomial").fit(list(texts), labels)
    plots.telling_words(reader, 6, ax=middle)
    plots.evidence(reader, [REVIEW], top=7, ax=right)
    right.set_xlabel(f"{right.get_xlabel()}, for\n“{REVIEW}”", fontsize="small")
    return figure


def gda() -> Figure:
    figure, ax = pyplot.subplots(figsize=(5.5, 4), layout="constrained")
    pets = pd.read_csv(HERE.parent.parent / "examples" / "pets.csv")
    X = pets[["weight", "height"]]
    plots.boundary(GDA().fit(X, pets["pet"]), X, pets["pet"], ax=ax)
    return figure


def save(figure: Figure, name: str) -> None:
    figure.savefig(drawing := io.BytesIO(), dpi=130)
    # A palette makes the file a third of the size.
    picture = (
        Image.open(drawing).convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE, dither=Image.Dither.NONE)
    )
    picture.save(HERE / name, optimize=True)


if __name__ == "__main__":
    save(overview(), "overview.png")
    save(gda(), "gda.png")
