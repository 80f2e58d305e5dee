"""A verdict as Markdown for GitHub and GitLab.

Any text in a verdict may be a stranger's. It goes through `code` or `plain`, and never starts a
line, so it cannot become markup, a mention, a link or a quick action.
"""

import posixpath
import re
from collections.abc import Callable
from urllib.parse import quote

from pytest_aqe.phrases import count, printable
from pytest_aqe.reports import wording
from pytest_aqe.verdict import FailedTest, Verdict

_ICONS = {
    "deploy": "\N{WHITE HEAVY CHECK MARK}",
    "warn": "\N{WARNING SIGN}\ufe0f",
    "block": "\N{NO ENTRY}",
}
_LONGEST, _MESSAGE_LINES, _MOST_LISTED = 300, 6, 20
_MARKUP = re.compile(r"[\\`*_\[\]{}<>|~&$!#@%^+=:-]")
# What the hosts look for in the rendered text: mentions, references, addresses and emoji.
_TRIGGERS = re.compile(r"([@#!%~&$^*:]|www|GH)(?=[\w/.\"-])", re.IGNORECASE)
Linker = Callable[[str, int, int], str]


def _cut(text: str, longest: int = _LONGEST) -> str:
    text = printable(text[: longest + 1])
    return text if len(text) <= longest else text[:longest] + "..."


def _fence(text: str, shortest: int) -> str:
    return "`" * max(shortest, *(len(run) + 1 for run in re.findall("`*", text)))


def code(text: str) -> str:
    text = _cut(text)
    return f"{_fence(text, 1)} {text} {_fence(text, 1)}"


def plain(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", _TRIGGERS.sub("\\1\N{WORD JOINER}", _cut(text, 600)))


def _block(lines: list[str], language: str = "text") -> list[str]:
    fence = _fence("\n".join(lines), 3)
    return [f"  {each}" for each in (fence + language, *lines, fence)]


def _quoted(text: str, language: str = "text") -> list[str]:
    rows = [_cut(row, 160) for row in text.splitlines()[:_MESSAGE_LINES]]
    return _block(rows, language) if rows else []


def linker(blob_url: str, verdict: Verdict, range_mark: str) -> Linker:
    """`blob_url` leads to the top of the repository at the commit."""

    def link(path: str, first: int, last: int) -> str:
        inside = posixpath.normpath(f"{verdict.folder}/{path}")
        if not blob_url or inside.startswith(("../", "/")) or path.startswith("/"):
            return ""
        end = f"{range_mark}{last}" if last > first else ""
        return f"{blob_url}/{quote(inside, errors='replace')}" + (
            f"#L{first}{end}" if first else ""
        )

    return link


class _Writer:
    def __init__(self, verdict: Verdict, link: Linker, most: int) -> None:
        self._verdict, self._link, self._most = verdict, link, most

    def _place(self, path: str, first: int, last: int = 0) -> str:
        lines = f":{first}-{last}" if last > first else f":{first}" if first else ""
        url = self._link(path, first, last)
        return f"[{code(path + lines)}]({url})" if url else code(path + lines)

    def _list(self, title: str, total: int, entries: list[list[str]]) -> list[str]:
        if not entries:
            return []
        rest = total - len(entries := entries[: self._most])
        more = [f"- and {rest:,} more"] if rest > 0 else []
        return [f"### {title}", "", *(row for each in entries for row in each), *more, ""]

    def _failure(self, each: FailedTest) -> list[str]:
        where = f" at {self._place(each.path, each.line)}" if each.path else ""
        rows = [f"- {code(each.id)}{where}"]
        rows += _quoted(each.message.strip())
        if each.reproduce:
            rows += _block([_cut(each.reproduce, 1000)], "sh")
        return rows

    def _failures(self) -> list[str]:
        verdict = self._verdict
        new = [each for each in verdict.failures if not each.failed_on_base]
        old = [each for each in verdict.failures if each.failed_on_base]
        unlisted = verdict.counts.failures - len(verdict.failures)
        title = "New failures" if new and new[0].failed_on_base is False else "Failures"
        causes = [
            [
                f"- {count(each.failures, 'failure')}"
                + (f", suspect {self._place(each.path, each.line)}" if each.path else "")
                + f": {code(each.message)}",
                *(f"  - Note: {plain(remark)}" for remark in each.remarks[:2]),
            ]
            for each in verdict.causes
            if each.path or each.remarks or each.failures > 1
        ]
        return [
            *self._list("Causes", len(causes), causes),
            *self._list(title, len(new) + unlisted * (not old), [*map(self._failure, new)]),
            *self._list(
                "Already failing on the base",
                len(old) + unlisted,
                [[f"- {code(f.id)}"] for f in old],
            ),
        ]

    def _rules(self) -> list[str]:
        rows = []
        for each in [*self._verdict.metrics.values()][: 2 * self._most + 12]:
            why = "" if each.value is not None else f": {each.text}"
            cells = (each.title, *wording.figures(each), wording.standing(each) + why)
            rows.append(f"| {' | '.join(plain(cell[:100]) for cell in cells)} |")
        head = ["| Rule | Value | Threshold | Margin | Result |", "|---|--:|--:|--:|---|"]
        return ["<details><summary>All rules</summary>", "", *head, *rows, "", "</details>", ""]

    def lines(self, title: str) -> list[str]:
        verdict, most = self._verdict, self._most
        of = f" ({plain(title)})" if title else ""
        lines = [f"## {_ICONS[verdict.decision]} {wording.HEADLINES[verdict.decision]}{of}", ""]
        for label, texts in (("Blocks", verdict.blockers), ("Warns", verdict.warnings)):
            lines += (f"- **{label}:** {plain(each)}" for each in texts[: most + 2])
        lines += (f"- **Note:** {plain(each)}" for each in verdict.notes[:most])
        lines += ("", plain(wording.weakest(verdict)), "", *self._failures())
        lines += self._list(
            "Flaky in this run", len(verdict.flaky), [[f"- {code(n)}"] for n in verdict.flaky]
        )
        uncovered = [
            [f"- {self._place(each.path, each.first_line, each.last_line)}"]
            for each in verdict.uncovered
        ]
        lines += self._list("Changed lines that no test runs", verdict.counts.uncovered, uncovered)
        findings = [
            [
                f"- **{each.level}** {code(each.rule)}"
                + (f" at {self._place(each.path, each.line)}" if each.path else "")
                + f": {code(each.message)}",
                *_quoted(each.detail, "diff"),
            ]
            for each in verdict.findings
        ]
        lines += self._list("New findings", verdict.counts.findings, findings)
        missed = [each for each in verdict.metrics.values() if each.status == "missed"]
        for each in missed[:most]:
            entries = [[f"- {code(detail)}"] for detail in each.details]
            lines += self._list(plain(each.title), len(entries), entries)
        if re.fullmatch("[0-9a-f]{40,64}", verdict.commit or ""):
            lines += (f"For commit {code((verdict.commit or '')[:10])}.", "")
        return [*lines, *(self._rules() if verdict.metrics else ()), plain(wording.tally(verdict))]


def to_markdown(verdict: Verdict, link: Linker, title: str = "", longest: int = 60_000) -> str:
    """Lists are shortened until it fits in that many bytes."""
    most = _MOST_LISTED
    while True:
        text = "\n".join(_Writer(verdict, link, most).lines(title)) + "\n"
        if len(text.encode(errors="replace")) <= longest or not most:
            return text
        most //= 2
