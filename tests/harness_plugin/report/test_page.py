import os
import re
import shutil
from itertools import cycle

import pytest
from click.testing import CliRunner

from harness_plugin import write_predictions
from harness_plugin.calibration.predicting import predict
from harness_plugin.commands.report import report as command
from harness_plugin.core.settings import Settings
from tests.review_queue.dashboard.scenes import table_rows, words
from tests.synthetic import line, run

MARKUP = '<img src=x onerror="document.title=1"></style>{{ 7*7 }}$\\frac$'


def calibrated(predictions):
    return predict(predictions, Settings(methods="softmax+semantic")).predictions


def invoke(folder, *runs, by=None):
    files = [str(folder / f"run{n}.jsonl") for n in range(len(runs))]
    for file, predictions in zip(files, runs, strict=True):
        write_predictions(file, predictions)
    options = ["--out", str(folder / "report.html"), *(["--by", by] if by else [])]
    return CliRunner().invoke(command, files + options, catch_exceptions=False)


def report(folder, *runs, by=None):
    result = invoke(folder, *runs, by=by)
    assert result.exit_code == 0, result.output
    return (folder / "report.html").read_text(encoding="utf-8")


def in_forums(errors, count=400):
    """Accepted answers. `errors` is how many in each hundred of a forum's are wrong."""
    forums = list(errors)
    return [
        line(
            n,
            label="ab"[n // len(forums) % 100 < errors[forum]],
            confidence=0.5 + n % 7 / 20,
            gold=["a"],
            route="accept",
            fields={"forum": forum},
        )
        for n, forum in zip(range(count), cycle(forums))
    ]


def sections(page):
    found = re.findall(r'<section id="task\d+-(\w+)"', page)
    assert found == re.findall(r'<a href="#task\d+-(\w+)"', page) or " less A" in page
    assert not re.search(r"\b(nan|inf|None)\b", re.sub(r"(?s)<style>.*?</style>", "", page))
    return " ".join(found)


@pytest.fixture(scope="module")
def full(tmp_path_factory):
    predictions = calibrated(run(150, task=MARKUP, layers=30))
    for prediction in predictions:
        prediction.text = f"{MARKUP} \u202e שלום \ud83d {'long' * 40}{prediction.id}"
        prediction.fields = {MARKUP: MARKUP * (len(prediction.id) % 2)}
    folder = tmp_path_factory.mktemp("report")
    report(folder, predictions, by=MARKUP)
    return folder / "report.html"


@pytest.fixture(scope="module")
def compared(tmp_path_factory):
    runs = [in_forums({MARKUP: errors, "news": 5}, count=200) for errors in (5, 30)]
    for prediction in runs[0] + runs[1]:
        prediction.task, prediction.text = MARKUP, f"{MARKUP} \u202e שלום \ud83d"
    folder = tmp_path_factory.mktemp("comparison")
    report(folder, *runs, by="forum")
    return folder / "report.html"


def test_a_labelled_run_has_every_section(full):
    assert sections(full.read_text(encoding="utf-8")) == (
        "groups methods confidence risk labels neighbours instability probe trajectories documents"
    )


def test_a_forum_with_planted_errors_stands_out_and_the_others_do_not(tmp_path):
    lines = in_forums({"cars": 4, "news": 6, "games": 25, "pets": 5})
    lines.append(line("x", label="b", gold=["a"], route="accept", fields={"forum": "tiny"}))
    page = report(tmp_path, lines, by="forum")
    rows = table_rows(page, "#task1-groups")
    assert [name for name, cells in rows.items() if "▲" in "".join(cells)] == ["games"]
    assert rows["games"][1] == "▲ 25.0% (17.5% to 34.3%; 25 of 100)"
    assert rows["tiny"][1] == "too few to tell (1 of 1)"
    assert "games: 25.0% of the accepted texts are wrong, against 5.3% elsewhere." in words(page)


def test_a_comparison_names_the_better_run(compared):
    page = compared.read_text(encoding="utf-8")
    assert sections(page) == "answers routing groups documents"
    assert table_rows(page, "#task1-answers")["Accuracy"] == [
        *("95.0%", "82.5%", "−12.5 points (−17.1 to −7.6) worse", "200")
    ]
    assert table_rows(page, "#task1-groups")["Accuracy: news"][2].endswith("no clear difference")


def test_runs_without_gold_or_routes_can_be_compared(tmp_path):
    runs = [[line(n, label="ab"[n % x == 0]) for n in range(6)] for x in (2, 3, 2)]
    page = words(report(tmp_path, *runs))
    assert "No gold labels" in page and "The same label as A on 50.0%" in page


@pytest.mark.parametrize(
    ("runs", "by", "message"),
    [
        ([[line(fields={"forum": "cars"})]], "from", "Did you mean 'forum'?"),
        ([[line()]], "forum", "and these have none"),
        ([[line(1)], [line(2)]], None, "share no document"),
        ([[line(1, text="one")], [line(1, text="another")]], None, "share no document"),
    ],
)
def test_a_wrong_field_or_an_empty_comparison_is_refused(tmp_path, runs, by, message):
    result = invoke(tmp_path, *runs, by=by)
    assert result.exit_code == 1 and message in result.output
    assert not (tmp_path / "report.html").exists()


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


def test_in_a_browser_it_fetches_nothing_fits_and_keeps_text_as_text(full, compared):
    from axe_playwright_python.sync_playwright import Axe
    from playwright.sync_api import sync_playwright

    chromium = shutil.which("chromium")
    if not chromium and not os.environ.get("CI"):
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        for file, scheme, width in (
            (full, "light", 1280),
            (full, "dark", 360),
            (compared, "dark", 360),
        ):
            page = browser.new_page(color_scheme=scheme, viewport={"width": width, "height": 800})
            requests = []
            page.on("request", lambda request, seen=requests: seen.append(request.url))
            page.goto(file.as_uri())
            assert requests == [file.as_uri()]
            assert page.inner_text("h1") == MARKUP
            assert page.inner_text(".text").startswith(f"{MARKUP} ⟨U+202E⟩ שלום ⟨U+D83D⟩")
            assert page.evaluate("document.documentElement.scrollWidth") == width
            violations = Axe().run(page).response["violations"]
            assert [x["id"] for x in violations if x["impact"] in ("serious", "critical")] == []
