import os
import re
import shutil

import pytest
from click.testing import CliRunner

from harness_plugin import write_predictions
from harness_plugin.calibration.predicting import predict
from harness_plugin.commands.report import report as command
from harness_plugin.core.settings import Settings
from tests.synthetic import line, run

MARKUP = '<img src=x onerror="document.title=1"></style>{{ 7*7 }}$\\frac$'


def calibrated(predictions):
    return predict(predictions, Settings(methods="softmax+semantic")).predictions


def report(folder, predictions):
    write_predictions(folder / "in.jsonl", predictions)
    out = folder / "report.html"
    arguments = [str(folder / "in.jsonl"), "--out", str(out)]
    result = CliRunner().invoke(command, arguments, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return out.read_text(encoding="utf-8")


def sections(page):
    found = re.findall(r'<section id="task\d+-(\w+)"', page)
    assert found == re.findall(r'<a href="#task\d+-(\w+)"', page)
    assert not re.search(r"\b(nan|inf|None)\b", re.sub(r"(?s)<style>.*?</style>", "", page))
    return " ".join(found)


@pytest.fixture(scope="module")
def full(tmp_path_factory):
    predictions = calibrated(run(150, task=MARKUP, layers=30))
    for prediction in predictions:
        prediction.text = f"{MARKUP} \u202e שלום \ud83d {'long' * 40}{prediction.id}"
    folder = tmp_path_factory.mktemp("report")
    report(folder, predictions)
    return folder / "report.html"


def test_a_labelled_run_has_every_section(full):
    assert sections(full.read_text(encoding="utf-8")) == (
        "methods confidence risk labels neighbours instability probe trajectories documents"
    )


def test_without_gold_it_shows_what_it_can(tmp_path):
    page = report(tmp_path, calibrated(run(30, gold=None)))
    assert sections(page) == "confidence labels neighbours instability trajectories documents"
    assert "No gold labels" in page


def test_a_confidence_that_points_the_wrong_way_is_called_out(tmp_path):
    for gold, misleads in (("a", True), ("b", False)):
        lines = [line(x, label=x, confidence=c, gold=[gold]) for x, c in (("a", 0.4), ("b", 0.9))]
        assert ("The confidence misleads" in report(tmp_path, lines)) == misleads


def test_the_page_is_the_same_in_any_line_order(tmp_path):
    lines = [line(n, label="ab"[n % 2], confidence=n % 3 / 2, gold=["a"]) for n in range(20)]
    assert report(tmp_path, lines) == report(tmp_path, lines[::-1])


@pytest.mark.parametrize(
    ("predictions", "expected"),
    [
        ([line(label="a", confidence=1, gold=["a"])], "methods confidence risk labels"),
        ([line(gold=["a"], evidence={"failure": "refused"})], "labels"),
        (
            [line(n, [f"x{n}", f"y{n}"], label=f"x{n}", gold=[f"y{n}"]) for n in range(3)],
            "methods confidence risk documents",
        ),
        (
            [line(task=task, group="both", label="a") for task in ("one", "two")]
            + [line(label="a")],
            "confidence labels documents confidence labels documents",
        ),
    ],
    ids=["one right line", "no answer", "labels differ", "a group and a task"],
)
def test_scant_files_get_a_page(tmp_path, predictions, expected):
    assert sections(report(tmp_path, predictions)) == expected


@pytest.mark.parametrize(
    ("content", "out", "message"),
    [("", "out.html", "no predictions"), ("id,text\n", "out.html", "line 1"), ("x", "in", "input")],
)
def test_bad_input_is_refused(tmp_path, content, out, message):
    (tmp_path / "in").write_text(content)
    result = CliRunner().invoke(command, [str(tmp_path / "in"), "--out", str(tmp_path / out)])
    assert result.exit_code == 1 and message in result.output
    assert [path.read_text() for path in tmp_path.iterdir()] == [content]


def test_in_a_browser_it_fetches_nothing_fits_and_keeps_text_as_text(full):
    from axe_playwright_python.sync_playwright import Axe
    from playwright.sync_api import sync_playwright

    chromium = shutil.which("chromium")
    if not chromium and not os.environ.get("CI"):
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        for scheme, width in (("light", 1280), ("dark", 360)):
            page = browser.new_page(color_scheme=scheme, viewport={"width": width, "height": 800})
            requests = []
            page.on("request", lambda request, seen=requests: seen.append(request.url))
            page.goto(full.as_uri())
            assert requests == [full.as_uri()]
            assert page.inner_text("h1") == MARKUP
            assert page.inner_text(".text").startswith(f"{MARKUP} ⟨U+202E⟩ שלום ⟨U+D83D⟩")
            assert page.evaluate("document.documentElement.scrollWidth") == width
            violations = Axe().run(page).response["violations"]
            assert [x["id"] for x in violations if x["impact"] in ("serious", "critical")] == []
