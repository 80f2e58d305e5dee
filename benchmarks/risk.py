"""The model of change risk, split by time: on the OpenStack commits that Zeng et al. labelled
(ISSTA 2021), and on repositories whose labels are derived from their own history.
"""

import argparse
import csv
import json
import time
from pathlib import Path

from pytest_aqe.git.repository import Repository
from pytest_aqe.risk import fitting, learning

COLUMNS = {
    "subsystems": "ns", "folders": "nd", "files": "nf", "entropy": "entropy", "added": "la",
    "deleted": "ld", "size": "lt", "is_fix": "fix", "authors": "ndev", "age": "age", "churn": "nuc",
    "experience": "exp", "recent_experience": "rexp", "local_experience": "sexp",
}  # fmt: skip


def score(changes, labels):
    cut = len(labels) * 4 // 5
    model, late = fitting.fit(changes[:cut], labels[:cut]), labels[cut:]
    chances = [model.chance(each) for each in changes[cut:]]
    sizes = [each["added"] for each in changes[cut:]]
    print(f"  AUC {fitting.auc(chances, late):.3f}; lines added {fitting.auc(sizes, late):.3f}")
    pairs, error = sorted(zip(chances, late, strict=True)), 0
    for tenth in range(10):
        own = pairs[tenth * len(pairs) // 10 : (tenth + 1) * len(pairs) // 10]
        said, seen = (sum(each) / len(own) for each in zip(*own, strict=True))
        error += abs(said - seen) / 10
        print(f"  {said:.2f}/{seen:.2f}", end="")
    print(f"\n  those are said/seen by tenths; mean gap {error:.3f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("commits", type=Path)
    parser.add_argument("repositories", type=Path, nargs="*")
    parser.add_argument("--default", action="store_true", help="print the default model")
    options = parser.parse_args()
    rows = list(csv.DictReader(options.commits.read_text().splitlines()))
    changes = [{name: float(row[column]) for name, column in COLUMNS.items()} for row in rows]
    labels = [row["bug"] == "1" for row in rows]
    if options.default:
        return print(json.dumps(fitting.fit(changes, labels)))
    print(options.commits.name)
    score(changes, labels)
    for folder in options.repositories:
        start, repository = time.perf_counter(), Repository.needed(folder.absolute())
        past = learning.replay(repository, repository.commit("HEAD"))
        print(f"{folder.name} at {repository.commit('HEAD')[:10]}: {learning.trial(past)}")
        print(f"  {time.perf_counter() - start:.1f}s")
        ripe = learning.labelled(past)
        score(past.measures[:ripe], past.labels[:ripe])
    return None


if __name__ == "__main__":
    main()
