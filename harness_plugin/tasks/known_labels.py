"""Questions for labels that a user gave by name alone, from the bundled set `moderation`.

A small model does not know a word such as "spam", and does far better on a question about it.
"""

from collections.abc import Iterator, Sequence

from harness_plugin import tasks
from harness_plugin.core.label_set import Label, LabelSet
from harness_plugin.files.spelling import fold


def harmless_among(names: Sequence[str]) -> str | None:
    """The one name that says so itself, such as "fine" or "not spam"."""
    bundled = tasks.label_set(tasks.MODERATION).labels
    words = {word for label in bundled if not label.question for word in _words(label)}
    others = [word for label in bundled if label.question for word in _words(label)]
    words |= {no + word for no in ("not", "non", "no") for word in others}
    found = [name for name in names if fold(name) in words]
    return found[0] if len(found) == 1 else None


def with_known_questions(label_set: LabelSet) -> LabelSet:
    """As it is unless it has a harmless label, and another that is known."""
    harmless = label_set.harmless or harmless_among(label_set.names)
    known = _known([name for name in label_set.names if name != harmless])
    if not (harmless and known):
        return label_set
    labels = tuple(known.get(label.name, label) for label in label_set.labels)
    return label_set.model_copy(update={"labels": labels, "harmless": harmless})


def notes_on(label_set: LabelSet) -> Iterator[str]:
    """What a user who gave only names should know of how a language model is asked."""
    if not label_set.has_questions:
        yield (
            "The model is given only the labels' names. It will do better with a description or "
            "a yes-or-no question for each, in a --label-set file."
        )
        if known := _known(label_set.names):
            yield (
                f"There is a tested question for {', '.join(known)}. To use it, name the label "
                "that needs no action with --harmless."
            )
        return
    for label in label_set.labels:
        if label.question:
            yield f'For {label.name}, the model is asked: "{label.question}"'
        elif label.name != label_set.harmless:
            yield (
                f'For {label.name}, the model is only asked: "{label.own_question}" It will do '
                "better with a question or a description, in a --label-set file."
            )


def _known(names: Sequence[str]) -> dict[str, Label]:
    """Each question goes to one label: that of its own name, or else of its first synonym."""
    given = {fold(name): name for name in names}
    found = {}
    for label in tasks.label_set(tasks.MODERATION).labels:
        name = next((given[word] for word in _words(label) if word in given), None)
        if name and label.question:
            found[name] = Label(name=name, description=label.description, question=label.question)
    return found


def _words(label: Label) -> list[str]:
    return [fold(word) for word in (label.name, *label.synonyms)]
