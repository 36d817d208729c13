"""The confidence that a served model states in words."""

import numpy as np

from harness_plugin.core.batch import Batch
from harness_plugin.methods import Answers, Method


class Verbalized(Method):
    needs = ("stated",)
    lacking = "the model was not asked to state its confidence"

    def answer(self, batch: Batch) -> Answers:
        stated = [evidence.stated for evidence in batch.evidence if evidence.stated]
        choice = batch.column_of(x.answer for x in stated)
        return Answers(choice, np.array([x.confidence for x in stated]))
