"""Which of a table's columns hold the text, the ids and the gold labels, and which others may."""

import re
import shlex
from collections.abc import Iterator, Sequence
from statistics import median
from typing import Any

from harness_plugin.core.errors import SecondlookError
from harness_plugin.files.gold import RATER_NAMES, GoldReader, is_ballot_list
from harness_plugin.files.rows import Columns, Layout, Row, is_filled
from harness_plugin.files.spelling import as_text, fold, quoted

_NOUNS = ("text", "comment", "message", "post", "review", "tweet", "sentence", "document")
_SURE_TEXT_NAMES = {"text", "body"} | {
    noun + end for noun in _NOUNS for end in ("text", "body", "content")
}
LOOSE_TEXT_NAMES = {"content", *_NOUNS, *(f"{noun}s" for noun in _NOUNS)} - _SURE_TEXT_NAMES
"""Names such as "comments", which may also be a title, or head a column of counts or links."""
TEXT_NAMES = _SURE_TEXT_NAMES | LOOSE_TEXT_NAMES
_ID_NAMES = {"id"} | {f"{noun}id" for noun in _NOUNS}
_GOLD_NAMES = {"gold", "goldlabel", "goldlabels", "truelabel", "groundtruth"}
_LABEL_NAMES = {"label", "labels"}
_BALLOT_NAMES = {"annotations", "annotators", "raters", "ratings"}
_LIKE_AN_ID = re.compile(r"(?i:(^|[\W_])(c|g?u|uu)?id|^(post|tweet|message|review)id)$|[a-z]I[dD]$")
_LIKE_A_LABEL = re.compile(
    r"label|gold|(?<![a-z])(class|category|target|verdict|rating|sentiment|y)$", re.IGNORECASE
)
_NUMBER = re.compile(r"\W*\d[\d\WTZ]*[kKM]?")
"""A count such as 1.2K, or a date in digits."""
_ONE_WORD = re.compile(r"(\d[\d,.:]* )*[!-~]+( \d[\d,.:]*)*")
"""A code, a link, or a date such as 1 March. Only in ASCII, since some scripts have no spaces."""
_SENTENCE_WORDS = 3
"""Fewer words than this may be a name or a category."""


def folded_cells(cells: Sequence[Any]) -> set[str]:
    """The cells of a row that could be column names."""
    return {fold(text) for text in map(as_text, cells) if len(text) < 200}


def known_names(cells: Sequence[Any], layout: Layout) -> int:
    """How many of the text, id and gold columns this row would name, were it the header."""
    names = folded_cells(cells)
    roles = (
        (layout.text_column, TEXT_NAMES),
        (layout.id_column, _ID_NAMES),
        (layout.gold_column, _GOLD_NAMES | _LABEL_NAMES),
    )
    return sum(bool(names & ({fold(given)} if given else usual)) for given, usual in roles)


def listing(names: Sequence[Any]) -> str:
    shown = [quoted(as_text(name).strip()) for name in names if is_filled(name)]
    return ", ".join(shown[:40]) + (", …" if len(shown) > 40 else "")


def columns_called(name: str, names: Sequence[str]) -> list[int]:
    """The columns with exactly this name, or else with this name in another case or spacing."""
    exact = [index for index, other in enumerate(names) if other == name]
    return exact or [index for index, other in enumerate(names) if fold(other) == fold(name)]


def find_column(name: str, names: Sequence[str], where: str) -> int:
    """The one column that the user means by `name`."""
    found = columns_called(name, names)
    if len(found) == 1:
        return found[0]
    problem = f"{len(found)} columns called {{}}. Rename one" if found else "no column {}"
    raise SecondlookError(
        f"{where} has {problem.format(quoted(name))}. The columns are: {listing(names)}."
    )


def choose_columns(names: list[str], sample: Sequence[Row], layout: Layout, where: str) -> Columns:
    folded = [fold(name) for name in names]
    given = {"text": layout.text_column, "id": layout.id_column, "gold": layout.gold_column}
    given["rater"] = layout.rater_column
    if {"task", "id", "text", "confidence"} <= {*names}:
        # Our own export has these beside the user's columns, which may have like names.
        given = {x: x if name is None and x in names else name for x, name in given.items()}
    taken = {fold(name) for name in given.values() if name}

    def pick(role: str, *usual: set[str]) -> int | None:
        if (name := given[role]) is not None:
            return find_column(name, names, where) if name else None
        tiers = ([i for i, x in enumerate(folded) if x in tier - taken] for tier in usual)
        found: list[int] = next(filter(None, tiers), [])
        if len(found) > 1:
            distinct = len({names[i] for i in found}) == len(found)
            raise SecondlookError(
                f"{where}: {' and '.join(quoted(names[i]) for i in found)} could each be the "
                f"{role} column. {f'Name one with --{role}-column' if distinct else 'Rename one'}. "
                f"The columns are: {listing(names)}."
            )
        return found[0] if found else None

    prose = [index for index in range(len(names)) if is_prose(sample, index)]
    loose = [index for index, name in enumerate(folded) if name in LOOSE_TEXT_NAMES]
    text = pick("text", TEXT_NAMES - {folded[i] for i in loose if _mostly(_NUMBER, sample, i)})
    if (
        text is not None
        and text in loose
        and not layout.text_column
        and prose
        and _mostly(_ONE_WORD, sample, text)
    ):
        text = None  # It holds links, names or dates, and another column holds sentences.
    # Beside a comment, post_id is its parent's id, so only the text's own noun counts.
    nouns = [noun for noun in _NOUNS if text is not None and folded[text].startswith(noun)]
    own = {f"{noun}id" for noun in nouns}
    id_ = pick("id", {"id"}, own, {"commentid"} if nouns in ([], ["text"]) else set())
    if "," in (flags := layout.gold_column or "") and not columns_called(flags, names):
        gold = tuple(find_column(name, names, where) for name in flags.split(","))
    else:
        # Beside a confidence, a label is some model's guess.
        one = pick("gold", _GOLD_NAMES, set() if "confidence" in folded else _LABEL_NAMES)
        gold = () if one is None else (one,)
    if not gold and layout.gold_column is None:
        voted = [i for i in range(len(names)) if any(is_ballot_list(x.cell(i)) for x in sample)]
        gold = tuple(i for i in voted if folded[i] in _BALLOT_NAMES)[:1]
    rater = pick("rater", *({name} for name in RATER_NAMES)) if gold or given["rater"] else None
    named = id_ is not None or bool(gold)
    if text is None and layout.text_column is None:
        rest = [
            index for index, name in enumerate(names) if name and index not in (id_, rater, *gold)
        ]
        if len(rest) == 1 and (not layout.header or (named and rest[0] in prose)):
            text = rest[0]
        elif len(prose) == 1 and folded[prose[0]].partition(".")[2].split(".")[-1] in TEXT_NAMES:
            text = prose[0]  # such as fields.text
    if text is None and not (layout.labels_only and id_ is not None):
        hint = " If its first row is already data, add --no-header." if layout.header else ""
        raise SecondlookError(
            f"{where}: which column holds the text? Name it with --text-column. "
            f"The columns are: {listing(names)}.{'' if named else hint}"
        )
    return Columns(names, text, id_, gold, rater)


def unused_column_notes(
    columns: Columns, sample: Sequence[Row], gold: GoldReader, layout: Layout
) -> Iterator[str]:
    """On columns that look like ids or gold labels, and were not taken for them."""
    cells = {
        name: [row.cell(at) for row in sample]
        for at, name in enumerate(columns.names)
        if name and at not in (columns.text, columns.id, columns.rater, *columns.gold)
    }
    ids = [name for name in cells if _LIKE_AN_ID.search(name)]
    if ids and columns.id is None and layout.id_column is None:
        yield (
            f"Ids were made from the texts. If each text has its own in {listing(ids)}, name that "
            "column with --id-column."
        )
    if columns.gold or layout.gold_column is not None or "confidence" in cells:
        return
    cells = {name: column for name, column in cells.items() if any(map(is_filled, column))}
    flags = [name for name, column in cells.items() if gold.holds_flags(name, column)]
    if len(flags) > 1:
        option = f"--gold-column {shlex.quote(','.join(flags))}"
        yield f"{listing(flags)} look like a column for each label. To use them, add {option}."
    for name, column in cells.items():
        option = f"--gold-column {shlex.quote(name)}"
        if gold.holds_labels(column):
            yield f"{quoted(name)} looks like gold labels. To use them, add {option}."
        elif ends := gold.share_of(name, column):
            option += " --gold-map " + shlex.quote("0={},1={}".format(*ends))
            yield f"If {quoted(name)} is the share of raters who said so, add {option}."
        elif flags == [name] or _LIKE_A_LABEL.search(name):
            yield f"If {quoted(name)} holds gold labels, add {option} and a --gold-map."


def is_prose(sample: Sequence[Row], column: int) -> bool:
    cells = (row.cell(column) for row in sample)
    words = [sum(map(str.isalpha, cell[:2000].split())) for cell in cells if isinstance(cell, str)]
    return bool(words) and median(words) >= _SENTENCE_WORDS


def _mostly(pattern: re.Pattern[str], sample: Sequence[Row], column: int) -> bool:
    cells = [as_text(row.cell(column)).strip() for row in sample if is_filled(row.cell(column))]
    return 2 * sum(bool(pattern.fullmatch(cell[:2000])) for cell in cells) > len(cells)
