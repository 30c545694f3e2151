"""What a pandas and scikit-learn user would run: peer_script.py (train | predict) MODEL DATA [OUTPUT]"""

import pickle
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.naive_bayes import CategoricalNB, GaussianNB, MultinomialNB
from sklearn.pipeline import make_pipeline


class MixedNB:
    """Gaussian numbers, with the mean for a missing one, and categorical strings."""

    def fit(self, X, y):
        self.means = X.mean(numeric_only=True)
        self.values = {name: pd.Index(X[name].unique()) for name in X.columns.difference(self.means.index)}
        numbers, codes = self._encoded(X)
        self.gaussian = GaussianNB(var_smoothing=0).fit(numbers, y)
        self.categorical = CategoricalNB(fit_prior=False).fit(codes, y)
        self.classes_ = self.gaussian.classes_
        return self

    def predict_proba(self, X):
        numbers, codes = self._encoded(X)
        logs = self.gaussian.predict_joint_log_proba(numbers) + self.categorical.predict_joint_log_proba(
            codes
        )
        odds = np.exp(logs - logs.max(axis=1, keepdims=True))
        return odds / odds.sum(axis=1, keepdims=True)

    def _encoded(self, X):
        codes = np.column_stack([values.get_indexer(X[name]) for name, values in self.values.items()])
        return X[self.means.index].fillna(self.means).to_numpy(), codes


def main(command, model_path, data, output=None):
    frame = pd.read_parquet(data) if data.endswith(".parquet") else pd.read_csv(data)
    y = frame.pop("label")
    is_text = "text" in frame
    X = frame["text"] if is_text else frame
    if command == "train":
        model = make_pipeline(CountVectorizer(), MultinomialNB()) if is_text else MixedNB()
        Path(model_path).write_bytes(pickle.dumps(model.fit(X, y)))
        return
    model = pickle.loads(Path(model_path).read_bytes())
    result = pd.DataFrame(model.predict_proba(X), columns=model.classes_).add_prefix("p_")
    result.insert(0, "prediction", model.classes_[result.to_numpy().argmax(axis=1)])
    result.to_parquet(output) if output.endswith(".parquet") else result.to_csv(output, index=False)


if __name__ == "__main__":
    main(*sys.argv[1:])
