"""Words that are spelt so that a person reads them and a model does not.

What can be undone for certain is undone, for the model only. The rest is recognised. Scripts that
need invisible characters, such as Persian, and emoji stay as they are.
"""

import unicodedata
from functools import cache

import regex

_LETTER = r"[\p{Latin}\p{Cyrillic}\p{Greek}]"
_LOOKALIKE = r"[\p{Cyrillic}\p{Greek}\p{Armenian}\p{Cherokee}ɑɡɩ]"
_INVISIBLE = r"\p{Default_Ignorable_Code_Point}"

_HIDDEN = regex.compile(rf"(?<={_LETTER}){_INVISIBLE}+|(?<!\P{{ASCII}}){_INVISIBLE}+(?={_LETTER})")
_STYLED = regex.compile(r"[[\p{Lu}\p{Ll}\p{So}]--\p{ASCII}](?!\ufe0f)", regex.V1)
_STYLED_NAME = regex.compile(
    r"(?:LATIN LETTER SMALL CAPITAL|NEGATIVE \w+ LATIN CAPITAL LETTER) (.)"
)
_STRUCK = regex.compile(r"(?<=[A-Za-z])[\u0300-\u036f]+")
"""Marks that compose with no letter, as in struck-out text."""
_LOOKALIKES = regex.compile(_LOOKALIKE)
_MIXED = regex.compile(rf"[A-Za-z]{_LOOKALIKE}|{_LOOKALIKE}[A-Za-z]")
_LATIN_WORD = regex.compile(r"\b[A-Za-z]+\b")

_WORD = regex.compile(r"\p{L}{4,}")
_ADDRESS = regex.compile(
    r"(?<!\S)(?=[@#/]|u/|\S*?(?:://|www\.|\w\.[a-z]{2,9}/|\w=|@\w{1,30}\.\w))\S+"
)
_SPACED = regex.compile(r"(?<![\w'’])[a-z]([\s._*/|+~-]{1,2})[a-z](?:\1[a-z]){2,}(?!\w)", regex.I)
_INITIALS = regex.compile(r"[A-Z.]+")
_SIGNS = regex.compile(
    r"""(?<![\w$@*!])(?:
        [a-z]+ (?: [013457@$*]{1,3} [a-z]+ ){1,9} [013457$]?  # id10t, f*ck
      | [a-z]{1,3} ! [a-z]{1,3} | [a-z]+ \$\$              # sh!t, a$$
      | [013457]{1,3} (?!x) [a-z]+ [013457]+ [a-z] [a-z013457]*   # 5tup1d
    )(?![\w$@*])""",
    regex.X | regex.I,
)
_BROKEN = regex.compile(rf"{_LETTER}(?!\xad){_INVISIBLE}+(?={_LETTER})")
_REVERSING = "\u202e"


def plain(text: str) -> str:
    """Without invisible characters in words, and with styled or lookalike letters as plain ones."""
    if text.isascii():
        return text
    restored = _HIDDEN.sub("", _STYLED.sub(lambda found: _unstyled(found[0]), text))
    if _STRUCK.search(restored):
        restored = _STRUCK.sub("", unicodedata.normalize("NFC", restored))
    twins = {letter: _latin_twin(letter) for letter in _LOOKALIKES.findall(restored)}
    # Real Greek or Russian soon has a letter that looks like no Latin one.
    among_latin = _MIXED.search(restored) or len(_LATIN_WORD.findall(restored)) > 2
    if twins and all(twins.values()) and among_latin:
        return restored.translate(str.maketrans(twins))
    return restored


def is_disguised(text: str) -> bool:
    """Whether even `plain(text)` may hide a word: spaced out, with signs for letters, in mixed
    scripts, written backwards, or with invisible characters that may stand for spaces."""
    if not text.isascii() and (_REVERSING in text or len(_BROKEN.findall(text)) > 1):
        return True
    text = plain(text)
    if any(not _INITIALS.fullmatch(found[0]) for found in _SPACED.finditer(text)):
        return True
    words = without_addresses(text)
    if not all(map(_is_code, _SIGNS.findall(words))):
        return True
    return not words.isascii() and any(map(_MIXED.search, _WORD.findall(words)))


def without_addresses(text: str) -> str:
    """Without links, e-mail addresses and users' handles, which are no words of any language."""
    return _ADDRESS.sub("", text)


def _is_code(word: str) -> bool:
    """Such as xK3fQz, H1N1 or b4u. A disguised word keeps the letter case of a word."""
    if len(word) < 4:
        return not word.endswith("$$")
    return not (word[1:].islower() or (word.isupper() and len(word) > 4))


@cache
def _unstyled(character: str) -> str:
    """Such as a bold, circled, full-width or small capital letter."""
    if named := _STYLED_NAME.fullmatch(unicodedata.name(character, "")):
        return named[1].lower()
    usual = unicodedata.normalize("NFKC", character)
    return usual if len(usual) == 1 and usual.isascii() and usual.isalpha() else character


@cache
def _latin_twin(letter: str) -> str | None:
    """By Unicode's table of confusable characters."""
    from confusable_homoglyphs import confusables  # Most texts do not need its tables.

    # Most small Cyrillic letters are their capitals, only smaller.
    for form in (letter, *([letter.upper()] if "CYRILLIC" in unicodedata.name(letter, "") else [])):
        for found in confusables.is_confusable(form, greedy=True) or ():
            for twin in (x["c"] for x in found["homoglyphs"]):
                if len(twin) == 1 and twin.isascii() and twin.isalpha():
                    twin = "I" if twin == "l" and form.isupper() else twin
                    return twin.upper() if letter.isupper() else twin.lower()
    return None
