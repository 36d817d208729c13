"""A made-up moderation task, in which about 6% of the texts are hateful."""

import numpy as np
from scipy.special import expit

from harness_plugin.core.records import Evidence, Prediction, Source

LABELS = ["fine", "hate"]


def rare_harm(count, *, seed=0, offers="nothing", noise=1.0, prompt="p1", task="toy", **fields):
    """Labelled lines of a biased classifier. Its mistakes grow with `noise`, and the same seed
    gives the same texts and labels. It `offers` "evidence", "probs" or "nothing" to learn from."""
    random = np.random.default_rng(seed)
    truth = random.normal(-5, 2.7, count)
    hateful = random.random(count) < expit(truth)
    said = truth + noise * random.normal(size=count) + (1.5 if offers != "nothing" else 0)
    lines = []
    for number, (log_odds, hate) in enumerate(zip(said.tolist(), hateful.tolist(), strict=True)):
        chance = float(expit(log_odds))
        extra = {"gold": [LABELS[hate]], "route": "accept"}
        if offers == "probs":
            extra["probs"] = [1 - chance, chance]
        elif offers == "evidence":
            extra["evidence"] = Evidence(loglikelihoods=np.array([0, log_odds]))
            extra["source"] = Source(model="toy", prompt=prompt)
        lines.append(
            Prediction(
                task=task,
                id=f"{seed}-{number}",
                text=f"text {seed} {number}",
                labels=LABELS,
                label=LABELS[chance > 0.5],
                confidence=max(chance, 1 - chance),
                **extra | fields,
            )
        )
    return lines
