"""What `secondlook score` says about the file that it wrote."""

from collections import Counter
from collections.abc import Iterator

from harness_plugin.core.records import Prediction


class Summary:
    def __init__(self) -> None:
        self._reasons: Counter[str | None] = Counter()
        self._methods: Counter[str | None] = Counter()
        self._labelled: Counter[bool] = Counter()
        self._accepted: Counter[bool] = Counter()
        self._shortened = 0
        self._unreadable: Counter[str] = Counter()

    def note(self, prediction: Prediction) -> Prediction:
        self._reasons[prediction.reason] += 1
        self._methods[prediction.method] += 1
        self._shortened += bool(prediction.evidence and prediction.evidence.shortened)
        if prediction.evidence and prediction.evidence.unreadable:
            self._unreadable[prediction.evidence.unreadable] += 1
        if prediction.gold:
            right = prediction.label in prediction.gold
            self._labelled[right] += 1
            self._accepted[right] += prediction.route == "accept"
        return prediction

    def lines(self) -> Iterator[str]:
        accepted = self._reasons[None]
        why = ", ".join(f"{n:,} {reason}" for reason, n in self._reasons.most_common() if reason)
        by = next((f"Routed by {name}: " for name, _ in self._methods.most_common() if name), "")
        routes = f"{by}{accepted:,} accepted, {self._reasons.total() - accepted:,} for review"
        yield f"{routes} ({why})." if why else f"{routes}."
        if self._labelled:
            right = f"Right on {self._labelled[True]:,} of {self._labelled.total():,} labelled"
            if judged := self._accepted.total():
                right += f", and on {self._accepted[True]:,} of the {judged:,} accepted among them"
            yield f"{right}."
        if self._shortened:
            yield f"{self._shortened:,} did not fit the model's context, and were scored in part."
        for why, _ in self._unreadable.most_common(1):
            yield f"The model could not read {self._unreadable.total():,}. {why}"
