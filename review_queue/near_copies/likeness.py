"""Whether two texts are near-copies, and where they differ. Nothing here touches a database.

MinHash with banding (Leskovec, Rajaraman and Ullman, Mining of Massive Datasets, chapter 3) finds
the candidates. Two texts whose shingles have the Jaccard similarity s share at least one band with
probability 1 − (1 − s^ROWS)^BANDS, which is 0.95 at s = 0.6 and 0.012 at s = 0.1.
"""

import re
import struct
import unicodedata
from typing import NamedTuple, Self
from zlib import crc32

from rapidfuzz.distance import Indel
from rensa import RMinHash

BANDS, ROWS = 12, 3
SHINGLE = 4
LEEWAY = 0.2
"""The share of two texts' letters, taken together, that only one of them may have."""
STOCK_PHRASE = 30
"""So many of those letters earn no leeway, as people write short phrases alike by chance."""
SHORTEST, SHORTEST_WITH_LINK = 40, 12
"""In bytes, so that scripts with a sign for each word count too."""
LONGEST = 5_000
"""In characters. Comparing costs the square of the length."""
_AROUND = 5
"""So many words are shown on each side of a difference."""

_LINK = re.compile(r"(?:https?://|www\.)\S+")
_NOT_A_WORD = re.compile(r"(?:@\w+|[\W\d_])+")
_UNSEEN = re.compile("[\u00ad\u200b-\u200f\u2060\ufeff'’]")
_NEGATION = re.compile(
    r"\b(?:no|not|never|none|nobody|nothing|neither|nor|without|cannot|"
    r"(?:ai|are|ca|could|did|do|does|had|has|have|is|must|should|was|were|wo|would)nt|"
    r"nicht|nie|kein\w*|ne|pas|jamais|nunca|não|non|niet|geen|inte|ikke|değil|"
    r"не|нет|ні|لا|ليس|לא)\b|[不没沒無안]|ない|ません"
)
_PIECE = re.compile(r"[^\s\u3040-\u9fff]+\s*|\S\s*")
_BAND = struct.Struct(f"<{ROWS + 2}I")


class Difference(NamedTuple):
    """A stretch of a text, beside another."""

    kind: str
    """One of "same", "added", "missing", and "gap" for words that are the same and left out."""
    words: str


class Wording(NamedTuple):
    letters: str
    """What is left without links, handles, numbers, signs and capitals, which floods vary most."""
    has_link: bool

    @classmethod
    def of(cls, text: str) -> Self:
        folded = _UNSEEN.sub("", unicodedata.normalize("NFKC", text).casefold())
        prose, links = _LINK.subn(" ", folded)
        return cls(_NOT_A_WORD.sub(" ", prose).strip(), links > 0)

    def band_hashes(self, salt: int) -> list[int]:
        """32 bits for each band, or none if the text is too short or too long to group."""
        letters, shortest = self.letters, SHORTEST_WITH_LINK if self.has_link else SHORTEST
        if len(letters) > LONGEST or len(letters.encode()) < shortest:
            return []
        sketch = RMinHash(num_perm=BANDS * ROWS, seed=0)
        sketch.update([letters[n : n + SHINGLE] for n in range(len(letters) - SHINGLE + 1)])
        values = sketch.digest()
        return [
            crc32(_BAND.pack(salt, band, *values[band * ROWS : (band + 1) * ROWS]))
            for band in range(BANDS)
        ]

    def distance(self, other: Self) -> int:
        """How many letters only one of the two has."""
        return Indel.distance(self.letters, other.letters)

    def resembles(self, other: Self) -> bool:
        """A text that denies what the other says is never its near-copy."""
        stock = 0 if self.has_link and other.has_link else STOCK_PHRASE
        if self.distance(other) > LEEWAY * max(len(self.letters) + len(other.letters) - stock, 0):
            return False
        return sorted(_NEGATION.findall(self.letters)) == sorted(_NEGATION.findall(other.letters))


def words_in(text: str) -> list[str]:
    """Its words in small letters, and its emoji, which can change a meaning as well."""
    pictures = [x for x in text if unicodedata.category(x) == "So"]
    return Wording.of(text).letters.split() + pictures


def differences(shown: str, other: str) -> list[Difference]:
    """`other`, word by word against `shown`. Nothing in which they differ is left out."""
    old, new = _PIECE.findall(f"{shown} "), _PIECE.findall(f"{other} ")
    steps = Indel.opcodes([x.strip() for x in old], [x.strip() for x in new]).as_list()
    found = []
    for place, (step, old_start, old_end, start, end) in enumerate(steps):
        words = new[start:end]
        if step == "delete":
            found.append(Difference("missing", "".join(old[old_start:old_end])))
        elif step == "insert":
            found.append(Difference("added", "".join(words)))
        else:
            before = words[: _AROUND if place else 0]
            after = words[-_AROUND:] if place < len(steps) - 1 else []
            if len(before) + len(after) + 1 < len(words) and len(steps) > 1:
                parts = (("same", before), ("gap", ["… "]), ("same", after))
                found += [Difference(kind, "".join(some)) for kind, some in parts if some]
            else:
                found.append(Difference("same", "".join(words)))
    return found
