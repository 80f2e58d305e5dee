"""Our OpenAPI verdicts beside those that oasdiff's own tests assert. Takes a checkout of oasdiff.

A test counts if it opens two files, edits neither, and sets no option. It says "breaking" if it
expects a change of level ERR, and "not breaking" if it expects none above INFO.
"""

import argparse
import re
from collections import Counter
from pathlib import Path

from pytest_aqe.checks.contracts.openapi import Comparing
from pytest_aqe.checks.contracts.references import Document
from pytest_aqe.errors import BadInput


def examples(folder):
    source = "\n".join(each.read_text() for each in folder.glob("*.go") if "_test" not in each.name)
    levels = dict(re.findall(r"newBackwardCompatibilityRule\((\w+), (ERR|WARN|INFO)", source))
    found = {}
    for file in sorted(folder.glob("*_test.go")):
        for test in file.read_text().split("\nfunc ")[1:]:
            files = re.findall(r's[12], err :?= open\("([^"]+)"\)', test)
            if len(files) != 2 or re.search(
                r"s[12]\.Spec|With[A-Z]\w+\(|[nN]ot(Contains|Equal)|requireNo",
                test.replace("GetWithOp", "("),
            ):
                continue
            if "diff.NewConfig(), s1, s2)" not in test or test.count("GetWithOp") != 1:
                continue
            expected = {
                levels[name] for name in re.findall(r"checker\.(\w+Id)\b", test) if name in levels
            }
            if expected or "require.Empty(t, errs)" in test:
                found.setdefault(tuple(files), set()).update(
                    expected, ["whole"] * ("allChecksConfig" in test)
                )
    return found


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkout", type=Path)
    root, counts = parser.parse_args().checkout, Counter()
    for files, own in examples(root / "checker").items():
        theirs = "breaking" if "ERR" in own else "warning" if "WARN" in own else "not breaking"
        theirs += " (by one check)" * (theirs != "breaking" and "whole" not in own)
        try:
            documents = (
                Document(each[3:], lambda name: (root / name).read_bytes()) for each in files
            )
            found = [each for _, each in Comparing(*documents).breaks()]
        except (BadInput, OSError) as error:
            ours, found = "refused", [error]
        else:
            ours = (
                "breaking"
                if any(e.level == "error" for e in found)
                else "warning"
                if found
                else "not breaking"
            )
        counts[theirs, ours] += 1
        if (ours == "breaking") != (theirs == "breaking") or ours == "refused":
            print(f"{theirs} / {ours}: {files[1][8:]} from {Path(files[0]).name}: {found[:1]}")
    for (theirs, ours), number in sorted(counts.items()):
        print(f"{number:4}  oasdiff: {theirs}; ours: {ours}")
    agreed = sum(
        n
        for (a, b), n in counts.items()
        if (a == "breaking") == (b == "breaking") and b != "refused"
    )
    print(f"{agreed} of {counts.total()} agree on whether it breaks")


if __name__ == "__main__":
    main()
