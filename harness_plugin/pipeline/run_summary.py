"""What `secondlook score` says about the file that it wrote."""

from collections import Counter
from collections.abc import Iterator

from harness_plugin.core.records import Prediction
from harness_plugin.metrics.all_figures import is_right
from harness_plugin.tasks.known_labels import harmless_among
from review_queue.contract.routes import Reason
from review_queue.wording import percent

_FEWEST_TO_JUDGE = 20
_LABELS_SHOWN = 6
_MOSTLY_HARMFUL, _ONE_SIDED = 1 / 2, 2 / 3


class Summary:
    def __init__(self) -> None:
        self._reasons: Counter[str | None] = Counter()
        self._answers: Counter[str] = Counter()
        self._labelled: Counter[bool] = Counter()
        self._accepted: Counter[bool] = Counter()
        self._shortened = 0
        self._unreadable: Counter[str] = Counter()
        self._foreign: Counter[str] = Counter()
        self._last: Prediction | None = None

    @property
    def has_gold(self) -> bool:
        return bool(self._labelled)

    def note(self, prediction: Prediction) -> Prediction:
        self._last = prediction
        self._reasons[prediction.reason] += 1
        if prediction.label:
            self._answers[prediction.label] += 1
        if evidence := prediction.evidence:
            self._shortened += bool(evidence.shortened)
            if evidence.unreadable:
                self._unreadable[evidence.unreadable] += 1
            if evidence.written_in and prediction.reason == Reason.OTHER_LANGUAGE:
                self._foreign[evidence.written_in[0]] += 1
        if prediction.gold:
            right = is_right(prediction, prediction.gold)
            self._labelled[right] += 1
            self._accepted[right] += prediction.route == "accept"
        return prediction

    def lines(self, *, routes: bool) -> Iterator[str]:
        """Without `routes`, it is the queue that says what is accepted."""
        if self._reasons[Reason.NEEDS_LABELS]:
            yield (
                "This model only guesses until it has learned your labels, so a person sees every "
                "text for now. Run `secondlook learn` as verdicts come in."
            )
        elif self._answers:
            yield self._mix()
            yield from self._implausible()
        if routes:
            accepted, reasons = self._reasons[None], self._reasons.most_common()
            why = ", ".join(f"{n:,} {reason}" for reason, n in reasons if reason)
            counts = f"{accepted:,} accepted, {self._reasons.total() - accepted:,} for review"
            yield f"{counts} ({why})." if why else f"{counts}."
        if self._labelled:
            right = f"Right on {self._labelled[True]:,} of {self._labelled.total():,} labelled"
            if routes and (judged := self._accepted.total()):
                right += f", and on {self._accepted[True]:,} of the {judged:,} accepted among them"
            yield f"{right}."
        if self._shortened:
            yield f"{self._shortened:,} did not fit the model's context, and were scored in part."
        for why, _ in self._unreadable.most_common(1):
            yield f"The model could not read {self._unreadable.total():,}. {why}"
        for language, _ in self._foreign.most_common(1):
            yield (
                f"Texts in other languages, most often {language!r}, go to a person until verdicts "
                "show that the model can judge them, or the label set lists their `languages`."
            )

    def _mix(self) -> str:
        shown = self._answers.most_common(_LABELS_SHOWN)
        rest = self._answers.total() - sum(count for _, count in shown)
        listed = ", ".join(f"{count:,} {label}" for label, count in shown)
        return f"The model's answers: {listed}" + (f", and {rest:,} others." if rest else ".")

    def _implausible(self) -> Iterator[str]:
        """A model that does not understand a label gives it to most texts."""
        last, total = self._last, self._answers.total()
        if last is None or last.method == "fused" or total < _FEWEST_TO_JUDGE:
            return
        harmless = last.harmless or harmless_among(last.labels)
        others = Counter({label: n for label, n in self._answers.items() if label != harmless})
        for label, count in others.most_common(1):
            if harmless and others.total() > _MOSTLY_HARMFUL * total:
                found = f"only {percent(1 - others.total() / total)} of the texts {harmless}"
            elif len(last.labels) > 2 and count > _ONE_SIDED * total:
                found = f"{percent(count / total)} of the texts {label}"
            else:
                return
            yield (
                f"Warning: the model calls {found}. Unless you expect that, it misunderstands "
                f"{label!r}. Read some of those answers, and give the label a better question or "
                "description in a --label-set file."
            )
