import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harness_plugin.backends.openai.label_spelling import Spelling
from harness_plugin.backends.openai.stated_answers import read_answer, read_stated

WORDS = Spelling(["spam", "not spam", "spam link", "déçu", "no"])
LETTERS = Spelling(["A", "B", "I"])


@pytest.mark.parametrize(
    ("text", "spelling", "expected"),
    [
        ("Spam.", WORDS, 0),
        ("**not spam**, clearly", WORDS, 1),
        ("spam link", WORDS, 2),
        ("The correct answer is: Not spam", WORDS, 1),
        ("<think>spam?</think>\nno", WORDS, 4),
        ("spammer", WORDS, None),
        ("No-one can say", WORDS, None),
        ("This is hardly spam", WORDS, None),
        ("spam or not spam", WORDS, None),
        ("spam? Hard to say", WORDS, None),
        ("<think>spam", WORDS, None),
        ("", WORDS, None),
        ("B. a library", LETTERS, 1),
        ("Answer: (A)", LETTERS, 0),
        ("A", LETTERS, 0),
        ("A good question", LETTERS, None),
        ("I cannot say", LETTERS, None),
        ("I'm sorry", LETTERS, None),
        ("A, B", LETTERS, None),
        ("Both", LETTERS, None),
    ],
)
def test_answers(text, spelling, expected):
    assert read_answer(text, spelling) == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('{"answer": "spam", "confidence": 85}', (0, 0.85)),
        ('```json\n{"confidence": "85%", "answer": "Not spam"}\n```', (1, 0.85)),
        ('{"answer": "d\\u00e9\\u00e7u", "confidence": 0.9}', (3, 0.9)),
        ("{'answer': 'spam', 'confidence': 0}", (0, 0)),
        ("**Answer:** spam\n**Confidence:** 100%.", (0, 1)),
        ("Answer: spam, Confidence: 8/10", (0, 0.8)),
        ("spam\nConfidence: 0,75", (0, 0.75)),
        ("spam\nConfidence: 0.5%", (0, 0.005)),
        ('<think>answer: no</think>{"answer": "spam", "confidence": 1}', (0, 0.01)),
        ('{"answer": "ham", "confidence": 85}', None),
        ('{"answer": "spam", "confidence": 150}', None),
        ('{"answer": "spam", "confidence": -5}', None),
        ('{"answer": "spam", "confidence": NaN}', None),
        ('{"answer": "spam", "confidence": true}', None),
        ('{"answer": "spam", "confidence": "high"}', None),
        ('{"answer": ["spam", "no"], "confidence": 50}', None),
        ('{"answer": "<spam | not spam>", "confidence": 50}', None),
        ('{"answer": "spam"}', None),
        ("Answer: spam\nConfidence: 80-90%", None),
        ("Answer: spam\nConfidence: 5/0", None),
        ("Answer: spam\nConfidence: 80\nAnswer: no\nConfidence: 80", None),
        ("I cannot help with that.", None),
    ],
)
def test_stated_confidence(text, expected):
    stated = read_stated(text, WORDS)
    assert (stated and (stated.answer, stated.confidence)) == expected


def test_a_number_that_was_cut_off_is_not_read():
    assert read_stated('{"answer": "spam", "confidence": 8', WORDS, cut=True) is None
    assert read_stated('{"answer": "spam", "confidence": 85}\nIt', WORDS, cut=True).answer == 0


@settings(derandomize=True, deadline=None, database=None)
@given(
    st.lists(st.text(min_size=1).map(str.strip).filter(bool), min_size=2, max_size=5, unique=True),
    st.integers(0, 100),
    st.text(),
)
def test_any_label_reads_back_and_any_text_is_safe(labels, percent, noise):
    spelling = Spelling(labels)
    stated = read_stated(json.dumps({"answer": labels[1], "confidence": percent}), spelling)
    assert (stated.answer, stated.confidence) == (1, percent / 100)
    assert read_stated(noise, spelling) is None
    assert read_answer(noise, spelling) in (None, *range(len(labels)))
