"""Groups a run's failures by their cause."""

from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Mapping, Sequence
from typing import Any

from pytest_aqe.diagnosis.spectrum import Place, Spectrum
from pytest_aqe.evidence import path_of

_MOST_CAUSES, _SUSPECTS, _TIMES_TOGETHER = 10, 3, 3
Entry = Mapping[str, Any]


def _end(test: Entry) -> Place:
    return test["failure"]["path"], test["failure"]["line"]


def _groups(
    tests: Sequence[Entry], spectrum: Spectrum | None, known: Collection[str]
) -> list[list[Entry]]:
    """Each failure goes to the edit that best explains it, or else to others of its signature."""
    groups: list[list[Entry]] = []
    edits = {t["id"]: spectrum.edits_of(t["id"]) for t in tests if spectrum and t["id"] in known}
    left = [each for each in tests if edits.get(each["id"])]
    while spectrum and left and len(groups) < 2 * _MOST_CAUSES:
        places = set[Place]().union(*(edits[each["id"]] for each in left))
        scores = spectrum.ochiai([each["id"] for each in left], places)
        ends = Counter(map(_end, left))
        best = max(scores, key=lambda place: (place in ends, scores[place], place))
        groups.append([each for each in left if best in edits[each["id"]]])
        left = [each for each in left if best not in edits[each["id"]]]
    by_signature: dict[Hashable, list[Entry]] = defaultdict(list)
    for test in (*left, *(each for each in tests if not edits.get(each["id"]))):
        signature = test["failure"]["signature"]
        # An error from outside, such as a refused connection, ends in each test's own file.
        is_from_outside = _end(test)[0] == path_of(test["id"]) and not signature.startswith(
            ("assert", "Assert")
        )
        by_signature[signature.rpartition(" @")[0] if is_from_outside else signature].append(test)
    return sorted((*groups, *by_signature.values()), key=len, reverse=True)


def _leader(own: str, others: list[str], earlier: Sequence[set[str]]) -> str | None:
    """A test whose failure has always brought this one's, which has also failed without it."""
    with_own = [each for each in earlier if own in each]
    for other in others:
        together = sum(other in each for each in with_own)
        if together >= _TIMES_TOGETHER and together == sum(other in each for each in earlier):
            if together < len(with_own) or others.index(other) == 0:
                return other
    return None


def find(
    tests: Sequence[Entry],
    spectrum: Spectrum | None,
    known: Collection[str],
    earlier: Sequence[set[str]],
) -> list[dict[str, Any]]:
    """`known` has the tests that the spectrum knows, and `earlier` past runs' new failures."""
    groups, causes = _groups(tests, spectrum, known), []
    firsts = [each[0]["id"] for each in groups[:_MOST_CAUSES]]
    for place, group in enumerate(groups):
        usual = Counter(each["failure"]["signature"] for each in group).most_common(1)[0][0]
        typical = next(each for each in group if each["failure"]["signature"] == usual)
        traced = [each["id"] for each in group if each["id"] in known]
        cause: dict[str, Any] = {
            "message": typical["failure"]["message"].partition("\n")[0][:300],
            "signature": usual,
            "tests": [typical["id"], *(each["id"] for each in group if each is not typical)],
            "suspects": [],
        }
        if place < _MOST_CAUSES:
            if spectrum and traced:
                found = spectrum.suspects(traced, set(map(_end, group)), _SUSPECTS)
                cause["suspects"] = [each._asdict() for each in found]
            others = [each for each in firsts if each != firsts[place]]
            if leader := _leader(firsts[place], others, earlier):
                cause["follows"] = leader
        causes.append(cause)
    return causes
