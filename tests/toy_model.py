"""A back end without torch, for workers in tests and benchmarks.

`python -m tests.toy_model work ...` is `secondlook work ...` with this back end known as "toy".
"""

import os
import signal
import time
from pathlib import Path
from typing import ClassVar

import numpy as np

from harness_plugin import SecondlookError
from harness_plugin.backends import BACKENDS
from harness_plugin.backends.protocol import Backend
from harness_plugin.core.keyed_random import keyed_random
from harness_plugin.core.records import Evidence, Source

ENTRY = {"toy": "tests.toy_model:ToyModel"}


def chance_of_rude(text):
    """Each "!" makes the first label less likely, with some noise that the text decides."""
    logit = 2.0 * text.count("!") - 3 + keyed_random("toy", text)
    return float(1 / (1 + np.exp(-logit)))


class ToyModel(Backend):
    """It fails on texts that say RAISE, KILL or DAMAGE, and while the file `down_if` exists."""

    loads: ClassVar = []

    def __init__(self, down_if=None, seconds=0, name="toy"):
        self._down_if, self._seconds, self._name, self._damaged = down_if, seconds, name, False

    @classmethod
    def load(cls, settings, **arguments):
        cls.loads.append(arguments)
        return cls(**arguments)

    def source_for(self, task):
        return Source(model=self._name, prompt=task.label_set.fingerprint())

    def classify(self, texts, task):
        for index, text in enumerate(texts):
            if self._down_if and Path(self._down_if).exists():
                raise SecondlookError("The toy is down.")
            if "KILL" in text:
                os.kill(os.getpid(), signal.SIGKILL)
            self._damaged |= "DAMAGE" in text
            if "RAISE" in text or self._damaged:
                raise IndexError("index out of range in self")
            time.sleep(self._seconds)
            rude, others = chance_of_rude(text), len(task.label_set.labels) - 1
            yield index, Evidence(loglikelihoods=np.log([1 - rude, *[rude / others] * others]))


if __name__ == "__main__":
    from cli import main

    BACKENDS.update(ENTRY)
    main()
