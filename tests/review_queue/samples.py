"""A small queue with something of every kind in it. The texts and numbers are made up."""

from tests.review_queue.support import accepted, audited, line

GUIDELINES = """Judge the comment, not the opinion in it.

Strong disagreement and swearing about things are fine. An attack on a person is not, however \
politely it is worded.

If it depends on a thread that you cannot see, escalate."""
COMMENTS = {
    "task": "comments",
    "labels": ["fine", "insult", "threat", "spam"],
    "guidelines": GUIDELINES,
    "descriptions": {
        "fine": "Breaks no rule, even if it is blunt.",
        "insult": "Belittles a person or a group.",
        "threat": "Suggests harm to someone.",
        "spam": "Advertises, or has nothing to do with the thread.",
    },
    "synonyms": {"insult": ["mockery", "name-calling"]},
    "source": {"model": "google/flan-t5-base", "prompt": "0" * 16},
}
EMOTIONS = (  # noqa: SIM905
    "admiration amusement anger annoyance approval caring confusion curiosity desire "
    "disappointment disapproval disgust embarrassment excitement fear gratitude grief joy love "
    "nervousness optimism pride realization relief remorse sadness surprise neutral"
).split()
FEELINGS = {
    "task": "feelings",
    "labels": EMOTIONS,
    "multi_label": True,
    "guidelines": "Choose what the writer feels, not what the reader would.",
    "synonyms": {"gratitude": ["thanks"]},
}
WHY = {
    "method": "semantic",
    "methods": {
        "softmax": {"label": "fine", "confidence": 0.71},
        "temperature": {"label": "fine", "confidence": 0.55},
        "semantic": {"label": "fine", "confidence": 0.41},
        "calidist": {"label": "fine", "confidence": 0.33},
    },
    "explanation": {
        "silent_vote": [
            {"token": "fine", "label": "fine", "share": 0.34},
            {"token": "rude", "label": "insult", "share": 0.22},
            {"token": "insult", "label": "insult", "share": 0.15},
            {"token": "okay", "label": "fine", "share": 0.07},
        ],
        "hints": [
            {"style": "assertion", "hinted": h, "answer": a, "confidence": c, "flipped": h == a}
            for h, a, c in (("insult", "insult", 0.8), ("spam", "fine", 0.6))
        ],
        "alarms": [{"layer": 7, "feature": "orthogonal_drift", "contribution": 0.62}],
        "trajectory": [0.05, 0.12, 0.2, 0.34, 0.41, 0.38, 0.29, 0.45, 0.66, 0.8, 0.93, 1.0],
    },
}
TEXTS = (
    "What a brave plan. I'm sure it will go just as well as your last three did.",
    "The night bus was cancelled again, and the council's answer is a survey. Genius.",
    "I know which allotment is yours. Lovely tomatoes. It would be a shame about the frost.",
    "Great thread! I wrote about this on my blog too, the link is in my profile.",
    "هذا الاقتراح لن ينجح، وقد جربناه في العام الماضي.",
    "Only someone who has never ridden a bike could have designed this junction.",
    "Has anyone read the report? Page 12 says the opposite of the headline.",
    "Thanks for the correction, I had the dates the wrong way round.",
)


def fill(queue):
    """Leaves "c0" as the next item, "c1" and "c2" disputed, and the other comments settled."""
    comments = [
        line(f"c{n}", 0.41 + n / 50, text=text, label="fine", **COMMENTS, **WHY)
        for n, text in enumerate(TEXTS[:6])
    ]
    comments.append(audited("c6", text=TEXTS[6], label="fine", **COMMENTS))
    comments.append(accepted("c7", text=TEXTS[7], label="fine", **COMMENTS))
    text = "Finally got the letter. I had to read it three times before I believed it."
    queue.add(*comments, line("f0", 0.6, text=text, label="joy", **FEELINGS))
    queue.need(2, "comments")
    queue.user("lena", "lead")
    for key, first, second in (
        ("c3", "spam", "spam"),
        ("c4", "fine", "fine"),
        ("c5", "insult", "fine"),
        ("c6", "fine", "fine"),
        ("c1", "fine", "insult"),
    ):
        queue.decide("omar", key, second, seconds=9, note="Aimed at a person." * (key == "c1"))
        queue.decide("mia", key, first, seconds=6)
    queue.decide("omar", "c2", action="escalate", seconds=21, note="Is this a joke between them?")
    queue.rule("c5", "fine", note="About the junction.")


def flood():
    """Twenty varied adverts, of which the model lets a third through, and some other comments."""
    starts = ("Get", "WOW!! Get", "@sam get", "Hey, get", "Get")
    middles = ("cheap replica watches", "CHEAP genuine watches", "watches, cheap replica ones,")
    ends = ("", " 🔥🔥", " Hurry!", " Free delivery")
    texts = {
        f"ad{n}": f"{starts[n % 5]} {middles[n % 3]} from the best Swiss makers at {20 + n}% off, "
        f"only this week, at https://shop{n}.example/{n * 37}{ends[n % 4]}"
        for n in range(20)
    }
    texts["warning"] = texts["ad0"].replace("Get cheap", "Never get")
    texts |= {f"talk{n}": text for n, text in enumerate(TEXTS)}
    return [
        (accepted if n % 3 == 2 else line)(key, 0.1 + n / 100, text=text, label="fine", **COMMENTS)
        for n, (key, text) in enumerate(texts.items())
    ]
