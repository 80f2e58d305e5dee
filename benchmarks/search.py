"""Time the bank's search at several sizes. Run it where pytest-aqe has the hnsw extra.

The patterns are made of words drawn as in real text: a few often, and most seldom.
"""

import itertools
import json
import random
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

import numpy as np

from pytest_aqe.bank import index, patterns
from pytest_aqe.store import database

WORDS = ["".join(each) for each in itertools.product("bcdfghklmnprt", "aeiou", repeat=2)]
WEIGHTS = list(itertools.accumulate(1 / n for n in range(1, len(WORDS) + 1)))


def text(seed: int) -> str:
    """Patterns come in families of about twenty, as do the failures of one module."""
    family, own = random.Random(f"family {seed // 20}"), random.Random(seed)
    drawn = (
        *family.choices(WORDS, cum_weights=WEIGHTS, k=8),
        *own.choices(WORDS, cum_weights=WEIGHTS, k=4),
    )
    return " ".join(drawn)


def queries(size: int) -> list[str]:
    return [text(seed).rpartition(" ")[0] for seed in random.Random(0).sample(range(size), 200)]


def measure(folder: Path, size: int) -> None:
    """In a process of its own, so that its memory is that of searching."""
    with closing(database.connect(folder)) as db:
        start = time.perf_counter()
        opened, times, found = index.Index(db, folder), [], []
        loading = time.perf_counter() - start
        for each in queries(size):
            start = time.perf_counter()
            found.append(opened.search(each, 10))
            times.append(time.perf_counter() - start)
    memory = next(r for r in Path("/proc/self/status").read_text().splitlines() if "VmHWM" in r)
    print(json.dumps((statistics.median(times), loading, int(memory.split()[1]) >> 10, found)))


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch, closing(database.connect(Path(scratch))) as db:
        done = 0
        for size in map(int, sys.argv[1:] or (10_000, 100_000, 1_000_000)):
            with database.transaction(db):
                for seed in range(done, size):
                    patterns.save(db, patterns.new("failure", str(seed), text(seed), {}))
            done, start = size, time.perf_counter()
            index.Index(db, Path(scratch))
            building = time.perf_counter() - start
            said = subprocess.check_output(
                [sys.executable, __file__, "measure", scratch, str(size)]
            )
            seconds, loading, memory, found = json.loads(said)
            stored = b"".join(
                each for (each,) in db.execute("SELECT vector FROM patterns ORDER BY row")
            )
            vectors = np.frombuffer(stored, "<f2").reshape(size, -1).astype(np.float32)
            exact = (index.nearest(vectors, each, 10) + 1 for each in index.by_words(queries(size)))
            recall = statistics.mean(
                len({*a} & {*b}) / 10 for a, b in zip(found, exact, strict=True)
            )
            print(
                f"{size:,}: {seconds * 1000:.2f} ms, recall@10 {recall:.3f}, {memory} MB;"
                f" {loading:.2f} s to load, {building:.0f} s to build",
                flush=True,
            )


if __name__ == "__main__":
    measure(Path(sys.argv[2]), int(sys.argv[3])) if sys.argv[1:2] == ["measure"] else main()
