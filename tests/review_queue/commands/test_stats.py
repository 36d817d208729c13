import re

from tests.review_queue import samples
from tests.review_queue.support import line


def test_stats_for_people(queue):
    samples.fill(queue)
    queue.add(line(task="clear\x1b[2J\ud83d"))
    output = queue.run("stats").output
    assert output.startswith("9 items for review, of 10 scored; 5 waiting.")
    assert re.search(r"comments +1 +1 +2 +4 .* 33% of 3 +0% of 1 \(0% to 79%\)", output)
    assert "clear[U+001B][2J[U+D83D]" in output
