"""The cheap rivals of the methods, made with scikit-learn alone. Each learns from one batch and
answers another."""

from collections.abc import Callable

import numpy as np
from scipy.special import logit
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import StandardScaler

from harness_plugin.core.arrays import Floats
from harness_plugin.core.batch import Batch
from harness_plugin.methods import Answers

# The inverse penalty that did best on GoEmotions validation data, of 2, 4 and 10.
NGRAM_C = 4


def ngrams_alone(known: Batch, new: Batch) -> Answers:
    """No language model: a logistic regression on TF-IDF of words and characters. Like `fused`,
    it divides by the root of each label's share to choose its answer."""
    vectorizer = make_union(
        TfidfVectorizer(ngram_range=(1, 2), token_pattern=r"\w+|\S", min_df=2, sublinear_tf=True),
        TfidfVectorizer(analyzer="char_wb", ngram_range=(3, 5), min_df=2, sublinear_tf=True),
    )
    features = vectorizer.fit_transform([p.text for p in known.documents])
    rows, labels = np.nonzero(known.gold)
    weights = 1 / known.gold.sum(axis=1)[rows]
    model = LogisticRegression(C=NGRAM_C, max_iter=300).fit(features[rows], labels, weights)
    probs = np.zeros((len(new), new.width))
    probs[:, model.classes_] = model.predict_proba(
        vectorizer.transform([p.text for p in new.documents])
    )
    choice = (probs / np.sqrt(np.bincount(labels, weights, new.width) + 1)).argmax(axis=1)
    return Answers(choice, probs[np.arange(len(new)), choice], probs)


def most_frequent(known: Batch, new: Batch) -> Answers:
    shares = known.gold.mean(axis=0)
    return Answers(np.full(len(new), shares.argmax()), np.full(len(new), shares.max()))


def platt(known: Batch, new: Batch) -> Answers:
    def log_odds(batch: Batch) -> Floats:
        return logit(np.exp(batch.log_probs.max(axis=1, keepdims=True)).clip(1e-6, 1 - 1e-6))

    return _own_answer(LogisticRegression(C=1e4), log_odds, known, new)


def raw_probe(known: Batch, new: Batch) -> Answers:
    """Ridge logistic regression on the readout's hidden state, its penalty cross-validated."""
    search = GridSearchCV(
        LogisticRegression(max_iter=300), {"C": [1e-4, 1e-3, 1e-2]}, scoring="neg_log_loss", cv=3
    )
    model = make_pipeline(StandardScaler(), search)
    return _own_answer(model, lambda batch: batch.stack("hidden"), known, new)


def _own_answer(model, inputs: Callable[[Batch], Floats], known: Batch, new: Batch) -> Answers:
    """The softmax's answer, with the model's probability that it is right."""
    model.fit(inputs(known), known.right(known.log_probs.argmax(axis=1)))
    return Answers(new.log_probs.argmax(axis=1), model.predict_proba(inputs(new))[:, 1])


RIVALS = {
    "n-grams alone": ngrams_alone,
    "most frequent": most_frequent,
    "Platt": platt,
    "raw probe": raw_probe,
}
