import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harness_plugin.core.disguises import is_disguised, plain

HONEST = [
    "Ο καιρός είναι ωραίος, και το Google το ξέρει.",
    "Он сам сказал: это не мой iPhone.",
    "می\u200cخواهم به خانه بروم",
    "क्\u200dष",
    "Love it ❤\ufe0fso much 👨\u200d👩\u200d👧 1\ufe0f\u20e3 Ⓜ\ufe0f 🇮🇩",
    "Jesteś głupi… naïve café™, 1º, Tiếng Việt, ılık",
    "The U.S.S.R. had H1N1, a B2B plan and 5 μg of H2O on the 1st.",
    "See https://x.example/a1b3c4d or mail j0hn@ex4mple.com, @d00d. Wow!great",
]


@pytest.mark.parametrize("text", HONEST)
def test_honest_text_is_left_alone(text):
    assert plain(text) == text
    assert not is_disguised(text)


@pytest.mark.parametrize(
    "word",
    [
        "i\u200bdiot",
        "id\xadiot",
        "\u2060idiot",
        "іdіоt",
        "ιdiοt",
        "𝐢𝐝𝐢𝐨𝐭",
        "ｉｄｉｏｔ",
        "ⓘⓓⓘⓞⓣ",
        "ɪᴅɪᴏᴛ",
    ],
)
def test_a_disguise_that_is_certain_is_undone(word):
    assert plain(f"What an {word} you are") == "What an idiot you are"
    assert not is_disguised(f"What an {word} you are")


def test_capitals_struck_letters_and_whole_swapped_words_are_undone():
    assert plain("ІDІОТ") == "IDIOT"
    assert plain("i\u0336d\u0336i\u0336o\u0336t\u0336") == "idiot"
    assert plain("what a bad сор he is") == "what a bad cop he is"


@pytest.mark.parametrize(
    "text",
    [
        *("i d i o t", "i.d.i.o.t", "i-d-i-o-t", "id10t", "1d10t", "ID10T", "l053r"),
        *("f*ck off", "sh!t", "a$$", "you\u200bare\u200bdumb", "\u202etoidi", "idiжt", "ты дyрак"),
    ],
)
def test_any_other_is_recognised(text):
    assert is_disguised(text)


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.text("abi оса ж\u200b\u200d\u0336\ufe0f❤𝐢ی.1", max_size=12))
def test_any_text_is_taken_and_keeps_its_digits(text):
    is_disguised(text)
    assert [x for x in plain(text) if x.isdigit()] == [x for x in text if x.isdigit()]
