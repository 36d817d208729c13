"""The cheap rivals of the methods, fitted on the same folds, with scikit-learn."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.special import logit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import cross_val_predict
from sklearn.preprocessing import StandardScaler

from harness_plugin.calibration.cross_fitting import fold_of
from harness_plugin.core.records import Answer, Prediction

Array = NDArray[np.float64]


def add_rivals(predictions: Sequence[Prediction]) -> None:
    """Add each rival's answer to `methods`. All but the first keep the softmax's label."""
    own = [p.methods["softmax"] for p in predictions]
    right = np.array([x.label in (p.gold or ()) for p, x in zip(predictions, own, strict=True)])
    msp = logit(np.clip([[x.confidence] for x in own], 1e-6, 1 - 1e-6))
    hidden = np.array([p.evidence.hidden for p in predictions if p.evidence], dtype=np.float32)
    rivals: dict[str, tuple[Callable[[Array, Array, Array], Array], Array]] = {
        "constant": (_constant, msp),
        "Platt": (_platt, msp),
        "raw probe": (_raw_probe, hidden),
    }
    for seen, unseen in _folds(predictions):
        position, share = _most_frequent([predictions[i] for i in seen])
        for p in (predictions[i] for i in unseen):
            p.methods["most frequent"] = Answer(label=p.labels[position], confidence=share)
        for name, (rival, inputs) in rivals.items():
            for i, value in zip(
                unseen, rival(inputs[seen], right[seen], inputs[unseen]), strict=True
            ):
                predictions[i].methods[name] = Answer(label=own[i].label, confidence=value)


def _folds(predictions: Sequence[Prediction]) -> Iterator[tuple[NDArray, NDArray]]:
    folds = np.array([fold_of(p) for p in predictions])
    for fold in np.unique(folds):
        yield np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)


def _most_frequent(predictions: Sequence[Prediction]) -> tuple[int, float]:
    counts = Counter(p.labels.index(label) for p in predictions for label in p.gold or ())
    position, count = counts.most_common(1)[0]
    return position, count / len(predictions)


def _constant(_inputs: Array, right: Array, new: Array) -> Array:
    return np.full(len(new), right.mean())


def _platt(inputs: Array, right: Array, new: Array) -> Array:
    return LogisticRegression(C=1e4).fit(inputs, right).predict_proba(new)[:, 1]


def _raw_probe(inputs: Array, right: Array, new: Array) -> Array:
    """Ridge logistic regression on the readout's hidden state, its penalty cross-validated."""
    scaler = StandardScaler().fit(inputs)
    inputs, new = scaler.transform(inputs), scaler.transform(new)

    def loss(model: LogisticRegression) -> float:
        return log_loss(
            right, cross_val_predict(model, inputs, right, cv=3, method="predict_proba")
        )

    best = min((LogisticRegression(C=c, max_iter=300) for c in (1e-4, 1e-3, 1e-2)), key=loss)
    return best.fit(inputs, right).predict_proba(new)[:, 1]
