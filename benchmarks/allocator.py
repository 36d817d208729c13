"""What core/allocator.py gains: the same scoring with and without it, each in a new process.

python -m benchmarks.allocator [--documents 40]

It counts processor time and page faults, which other work on the machine hardly changes. The data
comes from SECONDLOOK_DATA.
"""

import argparse
import resource
from concurrent.futures import ProcessPoolExecutor

from harness_plugin import tasks
from harness_plugin.core import allocator
from harness_plugin.core.settings import Settings

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def measure(documents: int, *, tuned: bool) -> str:
    from harness_plugin.backends.hf.local_model import LocalModel

    if not tuned:
        allocator._LIBC = None
    label_set = tasks.label_set("goemotions")
    rows = tasks.documents("goemotions", "validation")[:documents]
    model = LocalModel.load(Settings(), pretrained=MODEL, device="cpu")
    before = resource.getrusage(resource.RUSAGE_SELF)
    list(model.answer([label_set.question(row["text"]) for row in rows]))
    after = resource.getrusage(resource.RUSAGE_SELF)
    return (
        f"| {'with' if tuned else 'without'} | {after.ru_utime - before.ru_utime:.2f} "
        f"| {after.ru_stime - before.ru_stime:.2f} | {after.ru_minflt - before.ru_minflt:,} "
        f"| {after.ru_maxrss / 1024:,.0f} |"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--documents", type=int, default=40)
    documents = parser.parse_args().documents
    print("| | user seconds | system seconds | page faults | peak MB |\n" + "|---" * 5 + "|")
    for tuned in (False, True, False, True):
        with ProcessPoolExecutor(1) as process:
            print(process.submit(measure, documents, tuned=tuned).result(), flush=True)


if __name__ == "__main__":
    main()
