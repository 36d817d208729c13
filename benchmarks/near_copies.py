"""How well near-copies are grouped among real comments, and what that costs.

Run as `python -m benchmarks.near_copies sqlite`, or `postgresql`, with the public data sets in
SECONDLOOK_DATA. Floods are planted among the comments, and all is enqueued twice: with grouping
and without. `--tuning` leaves out the test splits and plants other floods.
"""

import json
import os
import random
import string
import tempfile
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path

import click
from sqlalchemy import select

from benchmarks.queue_speed import databases
from review_queue.db.engine import open_database
from review_queue.db.models import Item, NearCopy, Task
from review_queue.intake.storing import store
from tests.review_queue.support import line

FLOODS, COPIES = 100, 20
FEWEST_WORDS = 10
WORDS = ("really", "now", "friends", "today", "great", "please", "amazing", "new", "free", "guys")


def comments(data: Path, *, tuning: bool) -> dict[str, list[str]]:
    found = defaultdict(list)
    for path in sorted([*data.glob("goemotions/*.tsv"), *data.glob("[cy]*[sm]/*.jsonl")]):
        if not (tuning and path.stem == "test"):
            for row in path.read_text().split("\n")[:-1]:
                text = row.split("\t")[0] if path.suffix == ".tsv" else json.loads(row)["text"]
                found[path.parent.name].append(text)
    return found


def vary(text: str, chance: random.Random) -> str:
    """With one to three of the changes that a flood's author makes."""
    words = text.split()
    for _ in range(chance.randint(1, 3)):
        place = chance.randrange(len(words))
        word, code = words[place], "".join(chance.choices(string.ascii_lowercase, k=5))
        cut = chance.randrange(len(word))
        words[place : place + 1] = chance.choice(
            (
                [word, f"https://{code}.example/{chance.randrange(999)}"],
                [f"@{code}", word],
                [word, chance.choice(("🔥", "!!!", "<3", "$500"))],
                [word.upper()],
                [word, code],
                [word, chance.choice(WORDS)],
                [chance.choice(WORDS)],
                [word[:cut] + chance.choice("013\u200b.") + word[cut + 1 :]],
                [],
            )
        )
    return " ".join(words)


def planted(real: dict[str, list[str]], chance: random.Random) -> Iterator[tuple[str, str]]:
    """Ids and texts. A flood varies a comment that is left out, and so does one denial of it."""
    everything = [(source, text) for source, texts in real.items() for text in texts]
    long_enough = [n for n, (_, x) in enumerate(everything) if len(x.split()) >= FEWEST_WORDS]
    bases = chance.sample(long_enough, FLOODS)
    for flood, n in enumerate(bases):
        words = everything[n][1].split()
        yield from ((f"flood {flood} {c}", vary(everything[n][1], chance)) for c in range(COPIES))
        words.insert(chance.randrange(1, len(words)), "not")
        yield f"denial {flood} 0", " ".join(words)
    yield from ((f"{x} {n} 0", text) for n, (x, text) in enumerate(everything) if n not in bases)


def enqueue(url: str, texts: dict[str, str], *, grouping: bool) -> tuple[float, dict[str, int]]:
    """The seconds that it took, and each grouped id's group."""
    lines = [line(key, text=text) for key, text in texts.items()]
    with open_database(url) as database:
        with database.write() as session:
            session.add(Task(name="tone", group_near_copies=grouping))
        start = time.perf_counter()
        store(database, lines)
        seconds = time.perf_counter() - start
        with database.read() as session:
            grouped = session.execute(select(Item.key, NearCopy.group_id).join(NearCopy))
            return seconds, {row.key: row.group_id for row in grouped}


def report(texts: dict[str, str], groups: dict[str, int], *, show: bool) -> None:
    floods, members = defaultdict(Counter), defaultdict(list)
    for key, group in groups.items():
        kind, number, _ = key.split()
        members[group].append(key)
        floods[number][group] += kind == "flood"
    largest = {n: each.most_common(1)[0] for n, each in floods.items() if each.total()}
    together = sum(count for _, count in largest.values())
    print(f"near-copies in their flood's largest group: {together / (FLOODS * COPIES):.2%}")
    denials = sum(groups.get(f"denial {n} 0") == group for n, (group, _) in largest.items())
    print(f"texts with “not” added in that group: {denials} of {FLOODS}")

    others = [key for key in texts if key.split()[0] not in ("flood", "denial")]
    # Some real comments are near-copies too. With no truth to tell which, all count as wrong here.
    mixed = [
        key
        for key in others
        if key in groups and len({words_of(texts[x]) for x in members[groups[key]]}) > 1
    ]
    by_source = dict(Counter(key.split()[0] for key in mixed))
    print(f"real comments grouped with other words: {len(mixed)} of {len(others):,}, {by_source}")
    for group in {groups[key] for key in mixed} if show else ():
        print(*dict.fromkeys(f"  {x[:3]} {texts[x][:110]!r}" for x in members[group]), "", sep="\n")


def words_of(text: str) -> str:
    """The letters alone, without links. Texts that agree in these are copies beyond doubt."""
    words = (word for word in text.lower().split() if "http" not in word)
    return "".join(filter(str.isalpha, "".join(words)))


@click.command()
@click.argument("kind", type=click.Choice(["sqlite", "postgresql"]))
@click.option("--tuning", is_flag=True)
@click.option("--show", is_flag=True, help="Print the groups of real comments.")
@click.option("--timed/--untimed", default=True)
def main(kind: str, tuning: bool, show: bool, timed: bool) -> None:
    chance = random.Random(int(tuning))
    stream = list(planted(comments(Path(os.environ["SECONDLOOK_DATA"]), tuning=tuning), chance))
    chance.shuffle(stream)
    texts = dict(stream)
    with tempfile.TemporaryDirectory() as folder, databases(kind, Path(folder)) as new_database:
        seconds, groups = enqueue(new_database(), texts, grouping=True)
        report(texts, groups, show=show)
        if timed:
            without, _ = enqueue(new_database(), texts, grouping=False)
            each = 1000 * (seconds - without) / len(texts)
            print(
                f"{len(texts):,} texts in {seconds:.1f} s, or {without:.1f} s: {each:.2f} ms each"
            )


if __name__ == "__main__":
    main()
