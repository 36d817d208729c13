"""Semantic Softmax's evidence from a server's top tokens and a model's output embeddings."""

import threading
from collections import defaultdict
from collections.abc import Sequence

from harness_plugin.backends.openai.likelihoods import Likelihoods
from harness_plugin.core.records import Votes
from harness_plugin.core.settings import Settings


class Voting:
    def __init__(self, embeddings: str, settings: Settings) -> None:
        # This loads torch, which a served model needs for nothing else.
        from harness_plugin.backends.hf.vocabulary import Vocabulary

        self._vocabulary = Vocabulary.load(embeddings)
        self._settings = settings
        self._lock = threading.Lock()

    def votes(self, answers: Sequence[str], found: Likelihoods) -> Votes:
        """Every spelling of a label votes as that label. Servers give tokens as text, and one
        that is no single token of the named model has no embedding and no vote."""
        with self._lock:  # tokenizers cannot be shared between threads
            labels = tuple(self._ids(answer) for answer in answers)
            mass: defaultdict[int, float] = defaultdict(float)
            for label, probability in zip(labels, found.probs, strict=True):
                mass[label[0]] += probability
            for token, probability in found.others.items():
                if len(ids := self._ids(token)) == 1:
                    mass[ids[0]] += probability
            return self._vocabulary.votes(
                labels,
                found.probs,
                list(mass),
                list(mass.values()),
                top_k=self._settings.top_k,
                tau=self._settings.tau,
            )

    def _ids(self, text: str) -> tuple[int, ...]:
        return tuple(self._vocabulary.tokenizer.encode(text, add_special_tokens=False))
