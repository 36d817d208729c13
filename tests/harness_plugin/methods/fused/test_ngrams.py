import numpy as np
import pytest

from harness_plugin.core.batch import Batch
from harness_plugin.methods._fused.ngrams import TextHead, frequent_ngrams, hashed_ngrams
from tests.synthetic import line

ODD_TEXTS = ["", " ", "a", "?!", "🙂🙂", "\ud83d lone", "x" * 9000, "你好世界", "Ünï\0cödé\r\n"]


def batch(*texts):
    return Batch([line(i).model_copy(update={"text": x}) for i, x in enumerate(texts)], "abc")


def hashes(text):
    return set(hashed_ngrams(batch(text)).indices.tolist())


def test_a_text_has_its_words_pairs_and_runs_of_three_characters():
    # no, way; "no way"; " no", "no ", "o w", " wa", "way", "ay ".
    row = hashed_ngrams(batch("No  WAY"))
    assert row.data.tolist() == pytest.approx([9**-0.25] * 9)
    assert hashes("No  WAY") == hashes("no way")
    assert len(hashes("no way") & hashes("way no")) == 2 + 5


def test_the_hashes_that_calibrators_store_never_change():
    assert sorted(hashes("hi é")) == [80954, 704969, 718549, 829870, 906574, 961781, 1001507]


def test_texts_without_spaces_share_their_words():
    assert hashes("笨蛋") <= hashes("你是笨蛋吗")


def test_a_text_has_the_same_ngrams_in_any_company():
    together = hashed_ngrams(batch(*ODD_TEXTS))
    for row, text in enumerate(ODD_TEXTS):
        assert (together[[row]] != hashed_ngrams(batch(text))).nnz == 0


def test_only_ngrams_of_two_different_texts_are_kept():
    kept, _ = frequent_ngrams(batch("call 5551234", "call 5551234", "call me"))
    assert set(kept.tolist()) == hashes("call 5551234") & hashes("call me")


@pytest.mark.parametrize(("given", "rows"), [([1, 2], 3), ([1, 2**20], 2), ([-1, 2], 2)])
def test_a_damaged_head_is_refused(given, rows):
    with pytest.raises(ValueError, match="n-grams"):
        TextHead(hashes=given, weights=np.zeros((rows, 3)))
