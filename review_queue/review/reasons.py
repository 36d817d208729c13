"""Why an item came to a person, in a moderator's words."""

from review_queue.db.models import Item

_AT_RANDOM = "Nothing was wrong with the model's answer: this text was drawn at random, "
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
    "no guarantee": "This task accepts nothing until its error rate is proven, and it is not yet.",
    "appeal": "Its author appealed against the earlier verdict.",
    "audit": f"{_AT_RANDOM}to measure how often the model is wrong.",
    "sample": "This text was drawn for a sample, from which the model learns and is checked.",
}


def in_words(item: Item, *, appealed: bool) -> str:
    """Show it only to a lead or after a decision, since it tells a sampled item from others."""
    if appealed:
        return _SENTENCES["appeal"]
    if not item.needs_person:
        reopened = ", and it was reopened later" if item.reopened else ""
        return f"It was not flagged: the model's answer was accepted{reopened}."
    if item.spot_check and item.reason != "sample":
        return _SENTENCES["audit"]
    if item.reason:
        return _SENTENCES.get(item.reason, f"The classifier gave the reason “{item.reason}”.")
    return "The classifier sent it to review, and gave no reason."
