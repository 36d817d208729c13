"""Why an item came to a person, in a moderator's words."""

from review_queue.db.models import Item

_SENTENCES = {
    "low confidence": "The model was not sure enough of its answer.",
    "no answer": "The model gave no answer.",
    "always review": "The model chose a label that a person must always confirm.",
    "missing evidence": "The model's answer could not be checked in the usual way.",
    "unreadable": "The model could not read this text, perhaps because of its script.",
    "not read whole": "The text was too long for the model, which read only part of it.",
    "disguised": "Some words are spelt in a way that may hide them from the model.",
    "imitates the prompt": "The text repeats what the model is asked, which can steer its answer.",
    "other language": "The model has not yet shown that it can judge texts in this language.",
    "needs labels": "The model only guesses until it has learned from your decisions.",
    "possible miss": "It may deserve a label that must not be missed, which the model left out.",
    "no guarantee": "The model's answers count only under a guarantee, and none covers this one.",
    "edit": "Its author edited it after a person had looked at it.",
    "watched author": "A lead has asked that a person read all that this author writes.",
    "copy": "The same text was posted under another id, and the two share their verdict.",
    "appeal": "Its author appealed against the earlier verdict.",
    "audit": "The model did not doubt its answer. The text was drawn at random, to check it.",
    "sample": "This text was drawn for a sample, from which the model learns and is checked.",
}


def in_words(item: Item, *, appealed: bool) -> str:
    """Show it only to a lead or after a decision, since it tells a sampled item from others."""
    checked = " It was also drawn at random for a second opinion." if item.second_opinion else ""
    return _why(item, appealed=appealed) + checked


def _why(item: Item, *, appealed: bool) -> str:
    if appealed:
        return _SENTENCES["appeal"]
    if item.reports and not item.needs_person:
        return "The model's answer was accepted, and then a reader reported the text."
    if not item.needs_person:
        reopened = ", and it was reopened later" if item.reopened else ""
        return f"It was not flagged: the model's answer was accepted{reopened}."
    if item.spot_check and item.reason != "sample":
        return _SENTENCES["audit"]
    if item.reason:
        return _SENTENCES.get(item.reason, f"The classifier gave the reason “{item.reason}”.")
    return "The classifier sent it to review, and gave no reason."
