"""The dashboard, `stats` and the report print the same figures, and those hold the truth."""

import json
from pathlib import Path

import numpy as np
import pytest
from bs4 import BeautifulSoup
from click.testing import CliRunner
from scipy.special import expit
from sqlalchemy import select

from harness_plugin.commands import COMMANDS
from harness_plugin.report import charts
from review_queue.db.models import Item
from tests.moderated import seeded_coins  # noqa: F401
from tests.review_queue.dashboard.scenes import review, table_rows, words
from tests.review_queue.support import accepted, audited, line

TEXTS = 1200


def secondlook(name, *arguments):
    command = next(each for each in COMMANDS if each.name == name)
    result = CliRunner().invoke(command, list(arguments), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.output


@pytest.fixture(autouse=True)
def _no_charts(monkeypatch):
    """Drawing is most of a report's time, and has its own tests."""
    for chart in ("reliability", "histogram", "risk_coverage"):
        monkeypatch.setattr(charts, chart, lambda _: "")


@pytest.fixture
def truth(sqlite_queue):
    """Enqueues an overconfident classifier's lines, and gives their right labels."""
    random = np.random.default_rng(0)
    rude = random.random(TEXTS) < 0.25
    probs = expit(4 * (2.2 * (rude - 0.5) + random.normal(size=TEXTS))).round(6)
    lines = [
        line(
            str(n),
            max(p, 1 - p),
            labels=["calm", "rude"],
            label="rude" if p > 0.5 else "calm",
            probs=[1 - p, p],
            route="accept" if max(p, 1 - p) > 0.7 else "review",
            fields={"forum": "abc"[n % 3]},
        )
        for n, p in enumerate(probs.tolist())
    ]
    Path("scored.jsonl").write_text("\n".join(lines))
    sqlite_queue.add(*lines)
    return {str(n): "rude" if x else "calm" for n, x in enumerate(rude)}


def tile(page, title):
    soup = BeautifulSoup(page, "html.parser")
    heading = soup.find(["h2", "dt"], string=title)
    return " ".join(" ".join(x.get_text() for x in heading.find_next_siblings()).split())


def same_figures(site, *, by=()):
    """Check that the three places agree, and return the figures as JSON."""
    queue = site.queue
    assert queue.run("export", "--all", "--out", "all.jsonl").exit_code == 0
    secondlook("report", "all.jsonl", *by)
    report = Path("report.html").read_text(encoding="utf-8")
    dashboard = site.lead().get("/dashboard/details?by=forum").text
    stats = " ".join(queue.run("stats", *by).output.split())

    basis = BeautifulSoup(dashboard, "html.parser").select_one(".basis").get_text()
    basis = basis.partition(" In brackets")[0]
    assert basis in words(report) and basis in stats
    automated = tile(dashboard, "Automated").split()[0]
    assert f"Automated: {automated}" in stats
    assert "Needed no person" in report or tile(report, "Automated").startswith(automated)
    error = tile(report, "Wrong among the accepted")
    assert tile(dashboard, "Wrong among the accepted").startswith(error) and error in stats

    in_report = table_rows(report, '[aria-label^="What gets through"]')
    for label, (missed, count, wrong) in table_rows(dashboard, "#labels").items():
        assert [missed, count, wrong] == [in_report[label][n] for n in (0, 2, 3)]
        assert f"{label} {missed} {count} {wrong.replace('–', '-')}" in stats
    if by:
        groups = table_rows(dashboard, "#groups")
        assert len(groups) == 3 and groups == table_rows(report, "#task1-groups")
        assert all(" ".join([name, *cells]) in stats for name, cells in groups.items())
    found = json.loads(queue.run("stats", "--json").output)
    assert found["audit_error"]["count"] == found["tasks"]["tone"]["rates"]["error"]["count"]
    return found["tasks"]["tone"]["rates"]


def assert_they_hold_the_truth(rates, queue, truth):
    items = queue.all(select(Item))
    wrong = [truth[x.key] != x.routed_label for x in items if x.would_accept]
    missed = [x.would_accept and x.routed_label != "rude" for x in items if truth[x.key] == "rude"]
    assert rates["automated"] == len(wrong) / TEXTS
    for found, true in ((rates["error"], wrong), (rates["labels"]["rude"]["missed"], missed)):
        assert found["interval"][0] <= np.mean(true) <= found["interval"][1]


def overrule(queue, truth, count):
    """A lead hunts for mistakes among the accepted texts."""
    taken = queue.all(select(Item).where(Item.state == "accepted"))
    mistakes = [item.key for item in taken if item.label != truth[item.key]]
    assert len(mistakes) >= count
    for key in mistakes[:count]:
        queue.rule(key, truth[key])


def test_after_rounds_of_learn_and_a_leads_overrules(sqlite_site, truth):
    queue = sqlite_site.queue
    learn = ("learn", "--db", queue.url, "--ask", "300", "--json")
    limits = ("--max-error", "0.15", "--max-miss", "rude=0.35")
    while (outcome := json.loads(secondlook(*learn, *limits).splitlines()[-1]))["asked"]:
        review(queue, truth, Item.asked)
    review(queue, truth)
    said = secondlook(*learn[:-1]).splitlines()
    rates = same_figures(sqlite_site, by=("--by", "forum"))
    accepted = queue.all(select(Item).where(Item.state == "accepted"))
    assert outcome["promised"] and outcome["no_person"] == len(accepted) / TEXTS
    proposed = [*accepted, *queue.all(select(Item).where(Item.reason == "audit"))]
    wrong = np.mean([truth[item.key] != item.label for item in proposed])
    assert rates["error"]["interval"][0] <= wrong <= rates["error"]["interval"][1]

    headline, stats = said[0].removeprefix("tone: "), queue.run("stats").output
    pages = (
        Path("report.html").read_text(encoding="utf-8"),
        sqlite_site.lead().get("/dashboard").text,
    )
    assert all(sentence in stats for sentence in said)
    for page in pages:
        assert headline in words(page) and f"{len(accepted)} of 1,200 texts" in words(page)

    overrule(queue, truth, 10)
    assert same_figures(sqlite_site)["error"] == rates["error"]


def test_after_fit_apply_and_enqueue_with_a_rising_audit_rate(sqlite_site, truth):
    queue = sqlite_site.queue
    review(queue, truth)
    for audit_rate in ("0.25", "0.6"):
        assert queue.run("export", "--all", "--out", "all.jsonl").exit_code == 0
        secondlook("fit", "all.jsonl", "--out", "fit.json", "--max-error", "0.15")
        applied = ("--out", "applied.jsonl", "--audit-rate", audit_rate)
        secondlook("apply", "fit.json", "scored.jsonl", *applied)
        assert queue.run("enqueue", "applied.jsonl").exit_code == 0
        overrule(queue, truth, 3)
        review(queue, truth, limit=250)
    rates = same_figures(sqlite_site)
    assert rates["calibrator"] and rates["sample"]["waiting"] and rates["sample"]["taught"]
    assert_they_hold_the_truth(rates, queue, truth)


def test_another_classifiers_audited_lines_count_in_one_way(site):
    queue = site.queue
    sampled = {
        "accepted": accepted("accepted", audit=True),
        "by reason": audited("by reason"),
        "by rate": line("by rate", route="review", audit=True, review_probability=0.02),
        "doubtful": line("doubtful", route="review", audit=True, reason="low confidence"),
        "bare": line("bare", audit=True),
    }
    queue.add(*sampled.values(), accepted("plain"))
    review(queue, dict.fromkeys(sampled, "rude"))
    rates = same_figures(site)
    assert (rates["accepted"], rates["sample"]["labels"], rates["error"]["of"]) == (4, 5, 3)
    assert len(table_rows(site.lead().get("/items?only=audit").text, "main")) == 5
    assert queue.stats()["runs"][0]["audited"] == 5

    # This line may have been fitted to the verdict, and must not flatter the audit.
    queue.add(audited("by reason", label="rude"))
    assert same_figures(site) == rates
