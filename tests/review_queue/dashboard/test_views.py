import re

from tests.review_queue import samples


def test_the_dashboard(site):
    lena = site.lead()
    assert "Nothing is waiting" in lena.get("/dashboard").text
    samples.fill(site.queue)
    page = lena.get("/dashboard?task=1").text
    tiles = dict(re.findall(r'<h2>([^<]*)</h2>\s*<p class="value">([^<]*)', page))
    del tiles["Oldest item"]
    # α: 10 values (6 fine, 2 insult, 2 spam), and 2 of the 5 pairs differ: 1 − 9·4/56.
    assert tiles == {
        "Backlog": "3",
        "Accepted": "12%",
        "Audited error rate": "0%",
        "Model overruled": "33%",
        "Agreement": "0.36",
    }
    assert "interval 0% to 79%" in page
