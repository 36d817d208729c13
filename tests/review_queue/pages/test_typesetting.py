import html
import random
import re

import pytest

from review_queue.pages import typesetting
from review_queue.wording import visible


@pytest.mark.parametrize(
    ("text", "links"),
    [
        ("See https://a.example/x?y=1&z=2.", ["https://a.example/x?y=1&z=2"]),
        (
            "(HTTP://a.example/x), https://a.example/A_(b)",
            ["HTTP://a.example/x", "https://a.example/A_(b)"],
        ),
        ("https://a.example/ends.", ["https://a.example/ends."]),
        ('https://a.example/"onclick="x', ["https://a.example/"]),
        ("https://a.example/\u202egpj.exe", ["https://a.example/"]),
        ("javascript:alert(1) data:text/html,x //a.example ftp://a.example xhttp://a.example", []),
    ],
)
def test_only_web_addresses_become_links(text, links):
    found = re.findall('href="([^"]*)"', typesetting.typeset(text, links=True))
    assert list(map(html.unescape, found)) == links


def test_any_text_stays_text_and_comes_back_from_a_field():
    chance = random.Random(0)
    pieces = [*"<>&\"' \n()", "<script>", "&amp;", "https://", "a.example", "שלום", "@me", "\u2067"]
    ours = r'<a href="https://[^"<>]*" target[^<>]*>|</a>|<span class="run" dir="\w+">|</span>'
    for _ in range(500):
        text = "".join(chance.choices(pieces, k=12))
        bare = re.sub(ours, "", typesetting.typeset(text, links=True))
        assert ("<" in bare, html.unescape(bare)) == (False, visible(text))
        assert html.unescape(str(typesetting.editable(text))) == text
