"""Predictions with made-up evidence, from a model whose behaviour is known."""

import numpy as np
from click.testing import CliRunner
from scipy.special import softmax

from harness_plugin.calibration.calibrator import Calibrator
from harness_plugin.commands.fit import fit
from harness_plugin.core.batch import Batch
from harness_plugin.core.pool import survey
from harness_plugin.core.records import Distracted, Evidence, Prediction, Source, Votes
from harness_plugin.files.predictions_file import write_predictions
from harness_plugin.methods import Training

SOURCE = Source(model="toy", prompt="p1", settings={"top_k": 8})


def line(id="1", labels=("a", "b", "c"), *, probs=None, evidence=None, task="toy", **fields):
    """One raw prediction. `probs` stands for its log-likelihoods."""
    evidence = dict(evidence or {})
    if probs is not None:
        evidence["loglikelihoods"] = np.log(probs)
    defaults = {"text": f"text {task} {id}", "label": "", "confidence": 0}
    if evidence:
        defaults |= {"evidence": Evidence(**evidence), "source": SOURCE}
    return Prediction(task=task, id=str(id), labels=list(labels), **defaults | fields)


def run(n, *, labels=4, seed=0, width=12, layers=3, top_k=8, sharpness=2.5, skill=1.5, **fields):
    """A model that is overconfident by `sharpness`, and favours the first label.

    Its hidden state knows the gold label better than its log-likelihoods do. When it is wrong,
    hints sway it more, and feature 3 of its last layer is higher.
    """
    world, random = np.random.default_rng(7), np.random.default_rng(seed)
    centres = world.normal(size=(labels, width)) * 1.5 / np.sqrt(width)
    names = [f"label{j}" for j in range(labels)]
    predictions = []
    for i in range(n):
        gold = random.integers(labels)
        scores = skill * (skill * np.eye(labels)[gold] + random.normal(size=labels))
        scores = sharpness * (scores + 0.7 * np.eye(labels)[0])
        ranking = np.argsort(-scores)
        wrong = ranking[0] != gold
        features = random.normal(size=(layers, 11))
        features[-1, 3] += 1.5 * wrong
        tokens = random.integers(labels, size=top_k)
        evidence = {
            "loglikelihoods": scores - 20,
            "hidden": centres[gold] + random.normal(size=width),
            "features": features,
            "votes": Votes(
                tokens=[f"word{k}" for k in range(top_k)],
                probs=softmax(scores[tokens] / sharpness),
                cosines=0.5 * np.eye(labels)[tokens] + random.uniform(0, 0.3, (top_k, labels)),
                tau=0.2,
            ),
            "distracted": [
                Distracted(
                    style="assertion",
                    hinted=hinted,
                    answer=hinted if random.random() < 0.2 + 0.4 * wrong else ranking[0],
                    confidence=random.uniform(0.5, 1),
                )
                for hinted in ranking[1:4]
            ],
        }
        known = {"gold": [names[gold]]} | fields
        predictions.append(line(f"{seed}-{i}", names, evidence=evidence, **known))
    return predictions


def training(predictions, *, weights=None, scale="robust"):
    (pool,) = survey((p, 1) for p in predictions)
    weights = np.ones(len(predictions)) if weights is None else np.array(weights, float)
    return Training(Batch(predictions, pool.labels.classes), weights, pool, scale)


def fitted(folder, predictions, *options):
    """The calibrator that `secondlook fit` writes for these predictions."""
    labelled, out = str(folder / "fitted.jsonl"), str(folder / "fitted.json")
    write_predictions(labelled, predictions)
    result = CliRunner().invoke(fit, [labelled, "--out", out, *options], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return Calibrator.load(out)
