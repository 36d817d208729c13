"""A sequence classifier's own labels, and how its outputs become those of a label set."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from harness_plugin.core.arrays import Floats
from harness_plugin.core.errors import SecondlookError
from harness_plugin.core.label_set import LabelSet

NONE = "none"
"""The label added to a head of independent labels, for a text that has none of them."""


@dataclass(frozen=True)
class Head:
    labels: tuple[str, ...]
    """In the order of the model's outputs."""
    independent: bool
    """Whether each output is the log-odds of its own label, as in most toxicity models."""

    @classmethod
    def of(cls, config: Any) -> Self | None:
        """From a model's configuration. None where it is no sequence classifier."""
        if not any(x.endswith("ForSequenceClassification") for x in config.architectures or ()):
            return None
        name, problem = config.name_or_path, config.problem_type
        if problem == "regression":
            raise SecondlookError(
                f"{name} gives a score and no label. Choose a classifier or a language model."
            )
        labels = tuple(config.id2label[index] for index in range(config.num_labels))
        if any(label.casefold().startswith("entail") for label in labels):
            raise SecondlookError(
                f"{name} judges whether one sentence follows from another, so its labels say "
                "nothing of a single text. For labels of your own, choose a language model or a "
                "sentence encoder."
            )
        return cls(labels, problem == "multi_label_classification" or len(labels) == 1)

    @property
    def names(self) -> list[str]:
        """The labels of a task that names none of its own."""
        return [*self.labels, NONE] if self.independent else list(self.labels)

    def outputs_for(self, label_set: LabelSet) -> list[int | None]:
        """For each label, the output of that name. One label may have none: it stands for all
        that the label set leaves out, or for none of the independent labels."""
        known = {name.casefold(): index for index, name in enumerate(self.labels)}
        outputs = [known.get(label.word.casefold()) for label in label_set.labels]
        left_out = len(self.labels) - len(set(outputs) - {None})
        if outputs.count(None) != (1 if self.independent or left_out else 0):
            raise SecondlookError(
                f"This classifier's labels are {', '.join(self.names)}, and it cannot choose "
                f"between {', '.join(label_set.names)}. Leave the labels out, or name some of its "
                "own and one more for the rest. In a label set, `answer` gives the model's name."
            )
        rest = label_set.names[outputs.index(None)] if self.independent else label_set.harmless
        if label_set.harmless not in (None, rest):
            raise SecondlookError(
                f"{label_set.harmless} is one of this classifier's own labels, so it cannot be "
                f"the harmless one. That is {rest}."
            )
        return outputs

    def log_probs(self, logits: Floats, outputs: list[int | None]) -> Floats:
        """(labels,) from (outputs,). An independent label keeps its log-odds against the rest."""
        others = np.delete(logits, [x for x in outputs if x is not None])
        rest = 0 if self.independent else np.logaddexp.reduce(others)
        scores = np.array([rest if output is None else logits[output] for output in outputs])
        return scores - np.logaddexp.reduce(scores)
