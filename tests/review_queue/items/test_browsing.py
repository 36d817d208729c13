import pytest

from review_queue.items import browsing
from tests.review_queue.support import accepted, audited, line


def walk(queue, **wanted):
    keys, before = [], None
    while True:
        with queue.database.read() as session:
            page = browsing.page(session, browsing.Filter(**wanted), before)
            keys += [row.item.key for row in page.rows]
        if (before := page.before) is None:
            return keys


@pytest.mark.parametrize("seconds", [10, -1])
def test_paging_neither_repeats_nor_skips_though_all_rows_tie(queue, monkeypatch, seconds):
    for name, value in {"PAGE": 7, "_FIRST_WINDOW": 5, "_WINDOW": 11, "_SECONDS": seconds}.items():
        monkeypatch.setattr(browsing, name, value)
    queue.add(*(line(f"k{n}", text="odd" if n % 2 else "even") for n in range(56)))
    assert walk(queue) == [f"k{n}" for n in reversed(range(56))]
    assert walk(queue, search="ODD") == [f"k{n}" for n in range(55, 0, -2)]


def test_search_takes_the_words_as_they_are(queue):
    texts = {
        "pc": "100% sure",
        "us": "a_b",
        "nul": "x\0y",
        "ru": "Привет",
        "bs": "c:\\d /e",
        "x": "us",
    }
    queue.add(*(line(key, text=text) for key, text in texts.items()))
    for search, found in {
        "%": ["pc"],
        "_": ["us"],
        "\0": ["nul"],
        "пРИВ": ["ru"],
        "\\d /": ["bs"],
        "us": ["us", "x"],
        "' OR 1=1 --": [],
    }.items():
        assert walk(queue, search=search) == found


def test_filters(queue):
    queue.add(line("a"), audited("b"), accepted("c"), line("d", task="other"))
    queue.decide("mia", "a", "rude", "spam")
    queue.decide("mia", "b", "calm")
    assert walk(queue, state="decided") == ["b", "a"]
    assert walk(queue, task_id=queue.item("d").task_id) == ["d"]
    assert walk(queue, label="Calm") == ["c", "b"]
    assert walk(queue, label="spam") == walk(queue, only="overruled") == ["a"]
    assert walk(queue, label="spa") == []
    assert walk(queue, only="audit") == ["b"]


def test_case_and_apostrophes_are_ignored_in_every_script(queue):
    texts = {"a": "I don\u2019t", "b": "Don't [x]*?", "c": "ΟΔΟΣ (é)", "d": "STRASSE", "e": "dont"}
    queue.add(*(line(key, text=text) for key, text in texts.items()))
    for search, found in {
        "DON'T": ["b", "a"],
        "don\u2019t [X]*?": ["b"],
        "οδος (É)": ["c"],
        "straße": ["d"],
        "'.*": [],
    }.items():
        assert walk(queue, search=search) == found
    labels = {"labels": ["Грубо", "ok"], "label": "Грубо"}
    queue.add(accepted("f", **labels), line("g", **labels), line("h", **labels))
    queue.decide("mia", "g", "Грубо")
    assert walk(queue, label="гРУБО") == ["g", "f"]
    assert walk(queue, label="ok", search="g") == []


def test_a_late_match_is_in_the_snippet(sqlite_queue):
    sqlite_queue.add(line(text="word " * 400 + "the Needle here"))
    with sqlite_queue.database.read() as session:
        (row,) = browsing.page(session, browsing.Filter(search="needle")).rows
    assert row.snippet == ("…word word word word word word word the ", "Needle", " here")


def test_search_finds_words_in_any_order_in_the_text_shown_fields_and_author(queue, monkeypatch):
    monkeypatch.setattr(browsing, "PAGE", 1)
    shown = {"show_columns": ["thread"]}
    queue.add(
        line("apart", text="Watches, very CHEAP", author="dealer_77", **shown),
        line("half", text="Cheap talk", fields={"thread": "Über watches"}, **shown),
        *(line(x, text="Cheap", fields={"answer": "watches"}, **shown) for x in ("h1", "h2", "h3")),
        line("column", fields={"Author": "Zoë"}, **shown),
    )
    for search, keys in {
        "cheap watches": ["half", "apart"],
        "über": ["half"],
        "dealer_77 cheap": ["apart"],
        "ZOË": ["column"],
        "thread": [],
    }.items():
        assert walk(queue, search=search) == keys, search
    assert walk(queue, author="Zoë") == ["column"]
