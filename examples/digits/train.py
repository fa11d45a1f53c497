"""Three classifiers of scikit-learn's handwritten digits, and their predictions on the held-out half."""

import json
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPClassifier
from threadpoolctl import threadpool_limits

WEAK_DIGIT = 8


@dataclass(frozen=True)
class TrainedModel:
    name: str
    weights: str
    """JSON, for serve.py."""
    pixels: Any
    labels: Any
    predictions: Any

    @property
    def results_csv(self) -> str:
        """The raw evidence. It contains no score: the gate compares label and prediction itself."""
        pairs = enumerate(zip(self.labels, self.predictions, strict=True))
        return "id,label,prediction\n" + "".join(
            f"{row},{label},{prediction}\n" for row, (label, prediction) in pairs
        )

    def compute_accuracy(self, digit: int | None = None) -> float:
        is_correct = self.labels == self.predictions
        return float(np.mean(is_correct if digit is None else is_correct[self.labels == digit]))


def train_models() -> tuple[TrainedModel, TrainedModel, TrainedModel]:
    """v1 is a small linear model. v2 is a network trained with few WEAK_DIGIT samples, and v3 with all."""
    pixels, labels = load_digits(return_X_y=True)
    x, test_x, y, test_y = train_test_split(
        pixels / 16, labels, test_size=0.5, stratify=labels, random_state=0
    )
    retained_rows = (y != WEAK_DIGIT) | (np.cumsum(y == WEAK_DIGIT) <= 12)

    def fit_model(name: str, model: Any, rows: Any) -> TrainedModel:
        with threadpool_limits(1):  # On matrices this small, threads only wait for each other.
            model.fit(x[rows], y[rows])
        is_network = isinstance(model, MLPClassifier)
        layers = (
            zip(model.coefs_, model.intercepts_, strict=True)
            if is_network
            else [(model.coef_.T, model.intercept_)]
        )
        weights = json.dumps({"name": name, "layers": [[w.tolist(), b.tolist()] for w, b in layers]})
        return TrainedModel(name, weights, test_x, test_y, model.predict(test_x))

    def build_network() -> Any:
        return MLPClassifier((128,), solver="lbfgs", alpha=0.1, tol=1e-3, max_iter=1000, random_state=0)

    return (
        fit_model("v1", LogisticRegression(), slice(150)),
        fit_model("v2", build_network(), retained_rows),
        fit_model("v3", build_network(), slice(None)),
    )
