import re
from pathlib import Path

import yaml
from prometheus_client.parser import text_string_to_metric_families

from review_queue.api.metrics import GAUGES
from tests.review_queue.posting import Hand, Platform, set_up, text
from tests.review_queue.support import line

ROOT = Path(__file__).parents[3]
HOOK = "http://127.0.0.1:9/secret-path"  # nothing is sent, since no worker runs


def scrape(site, token):
    answer = site.nobody().get("/metrics", headers={"Authorization": f"Bearer {token}"})
    assert "secret-path" not in answer.text
    return {
        (sample.name.removeprefix("secondlook_"), *sorted(sample.labels.values())): sample.value
        for family in text_string_to_metric_families(answer.text)
        for sample in family.samples
    }


def test_the_figures_of_a_working_queue(site):
    queue, platform = site.queue, Platform(site)
    set_up(queue, max_backlog=10)
    queue.add(line(task='odd "\ud83d\n'))
    queue.run("webhook", "add", HOOK)
    platform.post(text("a"), text("b"))
    Hand(queue).score("review")
    queue.decide("mia", "b", "rude")
    platform.post(text("c"))
    found = scrape(site, queue.token())
    expected = {
        ("workers", "tone"): 1,
        ("unscored_texts", "tone"): 1,
        ("unscored_limit", "tone"): 10,
        ("waiting_items", "open", "tone"): 1,
        ("waiting_items", 'odd "?\n', "open"): 1,
        ("webhook_unsent_messages", "1", "127.0.0.1:9"): 1,
        ("webhook_failing", "1", "127.0.0.1:9"): 0,
        ("problems",): 0,
    }
    assert {key: found[key] for key in expected} == expected
    assert found["time_to_verdict_seconds", "95", "person", "tone"] > 0
    assert found["request_seconds_count", "/api/v1/texts", "200"] >= 2
    narrow = queue.run("token", "add", "narrow", "--task", "tone").stdout.strip()
    assert "odd" not in str(scrape(site, narrow))


def test_the_alert_rules_name_only_metrics_that_exist():
    rules = yaml.safe_load((ROOT / "examples" / "alerts.yml").read_text())["groups"][0]["rules"]
    named = {name for rule in rules for name in re.findall(r"secondlook_(\w+)", rule["expr"])}
    assert named - GAUGES.keys() == {"request_seconds_bucket", "request_seconds_count"}
