"""Rank suspect lines after seeded changes of five statements, of which one is the fault.

Takes the options of suites.py. --edits is the number of changes that make a test fail.
"""

import ast
import itertools
import json
import subprocess
import tempfile
from collections import Counter
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import edits
import runs
import suites


def function_at(edit: edits.Edit) -> str:
    around = (
        each
        for each in ast.walk(ast.parse(edit.text))
        if isinstance(each, edits.FUNCTIONS) and each.lineno <= edit.line <= each.end_lineno
    )
    return max(around, key=lambda each: each.lineno).name


def judge(ranked: list[Any], path: str, fault: edits.Edit) -> tuple[float, float]:
    """The chance that the function is first, and the line in the top three, with ties shuffled."""
    if not ranked:
        return 0, 0
    best = [each for each in ranked if each[3] == max(score for *_, score in ranked)]
    own = sum((p, name.rpartition(".")[2]) == (path, function_at(fault)) for p, _, name, _ in best)
    score = next((each[3] for each in ranked if tuple(each[:2]) == (path, fault.line)), None)
    if score is None:
        return own / len(best), 0
    above, level = sum(e[3] > score for e in ranked), sum(e[3] == score for e in ranked)
    return own / len(best), min(max(3 - above, 0) / level, 1)


def main() -> None:
    options, found = suites.command_line(__doc__).parse_args(), Counter[str]()
    for name, suite in suites.chosen(options):
        root, python = suites.prepare(name, suite, options)
        source, red = root / suite["source"], 0
        with tempfile.TemporaryDirectory() as scratch:
            saved, env = Path(scratch), {"PYTEST_AQE_OCHIAI": f"{scratch}/ochiai.json"}
            suites.copy_state("aqe", None, root)
            runs.pytest(python, root, ["--aqe"])
            suites.copy_state("aqe", root, saved)
            for seed in itertools.count(options.seed * 10_000, 5):
                if red == options.edits:
                    break
                with ExitStack() as stack:
                    for step, kind in enumerate(["statement"] * 4 + ["logic"]):
                        fault = next(edits.draw(source, kind, seed + step))
                        stack.enter_context(suites.edited(fault))
                    suites.copy_state("aqe", saved, root)
                    try:
                        if (
                            runs.pytest(python, root, ["--aqe", "-pplain_ochiai"], env, 30).code
                            != 1
                        ):
                            continue
                    except subprocess.TimeoutExpired:
                        continue
                causes = json.loads((root / ".aqe/reports/report.json").read_bytes())["causes"]
                ours = [(*[*each.values()][:3], -n) for n, each in enumerate(causes[0]["suspects"])]
                rows = json.loads((saved / "ochiai.json").read_bytes())
                plain = [each for each in rows if each[0].startswith(suite["source"])]
                for tool, ranked in {"aqe": ours, "plain Ochiai": plain}.items():
                    first, top = judge(ranked, fault.path.relative_to(root).as_posix(), fault)
                    found.update({f"{tool}: function first": first, f"{tool}: line in top 3": top})
                found.update({"changes": 1, "read as one cause": len(causes) == 1})
                red += 1
        print(f"up to {name}:", {key: round(each, 1) for key, each in found.items()}, flush=True)


if __name__ == "__main__":
    main()
