import json
import re

from tests.review_queue import samples
from tests.review_queue.dashboard.scenes import forums, review
from tests.review_queue.support import line


def test_stats_for_people(queue):
    samples.fill(queue)
    queue.add(line(task="clear\x1b[2J\ud83d"))
    output = queue.run("stats").output
    assert output.startswith("9 items for review, of 10 scored; 5 waiting.")
    assert re.search(r"comments +1 +1 +2 +4 .* 33% of 3 +too few to tell \(0 of 1\)", output)
    assert "clear[U+001B][2J[U+D83D]" in output
    assert "comments: Nothing is guaranteed." in output and "\x1b" not in output


def test_stats_by_a_field(sqlite_queue):
    lines, truth = forums(300, {"cars": 0.03, "news": 0.4})
    sqlite_queue.add(*lines)
    review(sqlite_queue, truth)
    output = sqlite_queue.run("stats", "--by", "forum").output
    assert "1 group stands out" in output and re.search(r"news: \S+ of the accepted", output)
    found = json.loads(sqlite_queue.run("stats", "--by", "forum", "--json").output)
    groups = found["tasks"]["tone"]["groups"]
    assert [(x["group"], x["more_errors"]) for x in groups] == [("news", True), ("cars", False)]

    refused = sqlite_queue.run("stats", "--by", "Forum")
    assert refused.exit_code == 1 and "The fields are: 'forum'." in refused.output
