"""Our security rules beside Bandit: known faults found, and alarms on libraries.

Takes a checkout of the OWASP Benchmark for Python, whose authors label each case, and the work
folder of suites.py. Needs aqe, semgrep and bandit on PATH.
"""

import argparse
import csv
import json
import subprocess
import tempfile
import time
import tomllib
from collections import Counter
from pathlib import Path

# Bandit files some of its checks under other weaknesses than the benchmark does.
BANDIT_CWE = {"B102": 94, "B307": 94, "B303": 328, "B324": 328, "B506": 502}
BANDIT_CWE |= {f"B{n}": 611 for n in (*range(313, 321), *range(405, 411))}


def timed(command, folder):
    start = time.perf_counter()
    done = subprocess.run(command, cwd=folder, capture_output=True, check=False)
    return json.loads(done.stdout), time.perf_counter() - start


def ours(root, folder):
    with tempfile.TemporaryDirectory() as state:
        command = ["aqe", "security", "audit", "--json", f"--aqe-dir={state}"]
        (audit, first), (_, again) = timed(command, root), timed(command, root)
    found = [
        (each["path"], int(audit["rules"][each["rule"]]["tags"][1][4:]), each["level"] != "note")
        for each in audit["findings"]
        if each["path"].startswith(folder)
    ]
    return found, f"{first:.1f}s, then {again:.2f}s", audit["not_measured"]


def bandit(root, folder):
    command = ["bandit", "-q", "-f", "json", "-r", folder, "-x", "*/tests/*", "--ignore-nosec"]
    report, seconds = timed(command, root)
    found = [
        (
            each["filename"],
            BANDIT_CWE.get(each["test_id"], each["issue_cwe"]["id"]),
            each["issue_severity"] != "LOW",
        )
        for each in report["results"]
    ]
    return found, f"{seconds:.1f}s", [each["filename"] for each in report["errors"]]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("owasp", type=Path)
    parser.add_argument("work", type=Path, nargs="?")
    options = parser.parse_args()
    labels = next(options.owasp.glob("expectedresults*.csv")).read_text().splitlines()
    cases = [row for row in csv.reader(labels) if not row[0].startswith("#")]
    suites = tomllib.loads(Path(__file__).with_name("suites.toml").read_text())
    for tool in (ours, bandit):
        found, seconds, skipped = tool(options.owasp, "testcode")
        flagged = {(Path(path).stem, cwe) for path, cwe, _ in found}
        hits = Counter(
            (kind, real) for name, kind, real, cwe in cases if (name, int(cwe)) in flagged
        )
        for real, label in (("true", "faults found"), ("false", "safe cases flagged")):
            own = {kind: n for (kind, is_real), n in sorted(hits.items()) if is_real == real}
            total = sum(row[2] == real for row in cases)
            print(f"{tool.__name__}: {label}: {sum(own.values())} of {total} {own}")
        print(f"{tool.__name__}: {seconds}; not read: {skipped}")
        for name, suite in suites.items() if options.work else ():
            found, seconds, skipped = tool(options.work / name, suite["source"])
            serious = sum(is_serious for *_, is_serious in found)
            print(f"  {name}: {len(found)} alarms, {serious} above low; {seconds} {skipped or ''}")


if __name__ == "__main__":
    main()
