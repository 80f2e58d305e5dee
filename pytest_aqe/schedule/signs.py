"""Reads from the change and the evidence how close each owed test comes to what changed."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Hashable
from functools import cache

from pytest_aqe.evidence import RECHECKS, Cause, Kind, path_of
from pytest_aqe.impact.changes import Changes
from pytest_aqe.impact.plan import Plan
from pytest_aqe.learning.model import Signs

_WORDS = re.compile(r"[A-Z]?[a-z]{3,}|[A-Z]{3,}(?![a-z])")
_SAY_NOTHING = frozenset(("test", "src", "init", "get", "lib"))


@cache
def _words(text: str) -> frozenset[str]:
    return frozenset(each.lower().removesuffix("s") for each in _WORDS.findall(text)) - _SAY_NOTHING


class _Closeness:
    """What each slice of one snapshot runs of the change."""

    def __init__(self, plan: Plan, changes: Changes) -> None:
        self.edits: dict[int, int] = defaultdict(int)
        """For each slice of a changed file, which of the edits it runs, as bits."""
        self.naming: set[int] = set()
        self.words: dict[str, set[str]] = defaultdict(set)
        self.count = 0
        sources, lines = changes.snapshot.sources, defaultdict[str, int](int)
        for path, diff in changes.diffs.items():
            slices = plan.ledger.versions.get(path, sources[path]).slices if diff.edits else {}
            self.edits |= {n: 0 for n, each in slices.items() if each.kind != Kind.BODY}
            self.words[path] |= _words(path.rpartition("/")[2])
            for edit in diff.edits[:200]:
                outline, index = (diff.new, edit.new) if edit.new >= 0 else (diff.old, edit.old)
                unit, function = (
                    outline.units[index],
                    outline.function_at(outline.units[index].first),
                )
                owner = (
                    outline.units[outline.owner(index)].binds if outline.owner(index) >= 0 else []
                )
                self.words[path] |= _words(" ".join((function.name if function else "", *owner)))
                if unit.function >= 0:
                    for number, each in slices.items():
                        if each.lines & edit.reach and each.kind != Kind.BODY:
                            self.edits[number] |= 1 << self.count
                    self.count += 1
                    continue
                names = outline.units[unit.parent].binds if unit.kind == "defaults" else unit.binds
                self.words[path] |= _words(" ".join(names))
                for token in (*names, *("." + name for name in names), *owner):
                    for user, theirs, place in changes.graph.using(token):
                        lines[user] |= theirs.units[place].lines
        for path, mask in lines.items():
            self.naming.update(plan.ledger.versions.get(path, sources[path]).hit_by(mask))
        self.slices = self.naming.union(self.edits)


def read(plan: Plan, tests: Collection[str]) -> dict[str, tuple[Signs, Hashable]]:
    """Each test's signs, and a key that it shares with tests which take the same way through the
    change, and so tend to end alike."""
    causes = {nodeid: plan.owed[nodeid] for nodeid in tests}
    sharing, found = Counter(causes.values()), {}
    closeness = cache(lambda snapshot: _Closeness(plan, plan.changes[snapshot]))

    @cache
    def signs(cause: Cause, snapshot: int, slices: frozenset[int], words: frozenset[str]) -> Signs:
        own, edits = closeness(snapshot), 0
        for number in slices:
            edits |= own.edits.get(number, 0)
        changed = own.words.get(cause.path) or set().union(*own.words.values())
        return Signs(
            known=1,
            ran_edit=int(bool(edits)),
            statements=round(edits.bit_count() / (own.count or 1), 2),
            specific=round(sharing[cause] ** -0.5, 2),
            reads_name=int(not own.naming.isdisjoint(slices)),
            same_file=int(not own.edits.keys().isdisjoint(slices)),
            name=round(len(changed & words) / (len(changed) or 1), 2),
        )

    for nodeid, cause in causes.items():
        evidence = plan.evidence[nodeid][0] if nodeid in plan.evidence else None
        way: Hashable = nodeid
        if cause.kind in ("failed", "unfinished", "miss"):
            own = Signs(known=1, failed=1)
        elif cause.kind in RECHECKS or cause.kind in ("needed", "always", "unseen"):
            own = Signs(known=1, unchanged=1)
        elif evidence is None or evidence.snapshot not in plan.changes:
            own = Signs(known=1, new=1)
        else:
            slices = frozenset(closeness(evidence.snapshot).slices.intersection(evidence.inputs))
            own = signs(cause, evidence.snapshot, slices, _words(nodeid.partition("[")[0]))
            way = slices or path_of(nodeid)
        found[nodeid] = own, way
    return found
