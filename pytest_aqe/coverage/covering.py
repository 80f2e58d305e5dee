"""Which tests run which lines."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import TypeVar

from pytest_aqe.store.ledger import Ledger

Key = TypeVar("Key")


def tests_running(
    ledger: Ledger, asked: Mapping[Key, tuple[Iterable[str], int]]
) -> dict[Key, list[str]]:
    """For each question, which is some files and lines: the fresh tests that run any of them.

    Those that run the least other code come first.
    """
    found: dict[Key, list[str]] = {key: [] for key in asked}
    if not (asked and (snapshots := ledger.snapshot_ids())):
        return found
    sources, questions = ledger.snapshot(snapshots[0]).sources, defaultdict(list)
    for key, (paths, lines) in asked.items():
        for path in paths:
            for number in ledger.versions.get(path, sources.get(path, "")).hit_by(lines):
                questions[number].append(key)
    wanted = set(questions)
    tests = {n: inputs for n, (inputs, _) in ledger.evidence_at(snapshots[0], False).items()}
    for nodeid in sorted(tests, key=lambda each: (len(tests[each]), each)):
        for key in {
            key for number in wanted.intersection(tests[nodeid]) for key in questions[number]
        }:
            found[key].append(nodeid)
    return found
