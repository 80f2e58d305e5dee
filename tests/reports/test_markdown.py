"""Whatever a verdict says, it stays text under GitHub's own Markdown parser."""

import re
from html.parser import HTMLParser

import cmarkgfm
from cmarkgfm.cmark import Options
from hypothesis import given, settings
from hypothesis import strategies as st

from pytest_aqe.reports.markdown import linker, to_markdown
from pytest_aqe.verdict import Counts, FailedTest, Metric, NewFinding, Uncovered, Verdict

PIECES = [
    "`", "```", "\n", "\r", " ", "\\", "|", "*a*", "_", "~~a~~", "<img src=x>", "<!--", ")",
    "</details>", "[a](https://e.test)", "![a](b)", "https://e.test", "www.e.test", "a@e.test",
    "@team", "#12", "/merge", "::error::", "# ", "- ", "1. ", "&#64;x", ":smile:", "$a$", "\u2028",
    "\udc80", "a",
]  # fmt: skip


def verdict_saying(text, many=1):
    return Verdict(
        *("block", 1, [text] * many, [text] * many, [text] * many, "m"),
        {"m": Metric(text, "missed", 1, 0, -1, text, False, True, text, [text] * many)},
        [FailedTest(text, "x" + text, "x" + text, 1, old, "x" + text) for old in (0, 1)] * many,
        [Uncovered("x" + text, 1, 2)] * many,
        [NewFinding(text, "x" + text, "error", "x" + text, "x" + text, 1)] * many,
        Counts(failures=2 * many, uncovered=many, findings=many),
    )


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.links, self.prose = [], [], ""
        verdict = verdict_saying(text)
        self.markdown = to_markdown(verdict, linker("https://forge.test/blob", verdict, "-L"), text)
        self.feed(
            cmarkgfm.github_flavored_markdown_to_html(self.markdown, Options.CMARK_OPT_UNSAFE)
        )

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)
        self.links += [value for name, value in attrs if name == "href"]

    def handle_endtag(self, tag):
        self.tags.append("/" + tag)

    def handle_data(self, data):
        self.prose += "" if self.tags[-1:] == ["code"] else data


@settings(max_examples=300, derandomize=True, database=None, deadline=None)
@given(st.lists(st.sampled_from(PIECES), min_size=1, max_size=6).map("".join))
def test_no_text_becomes_markup_a_mention_or_a_quick_action(text):
    page = Page(text if text.strip() else "a")
    assert page.tags == Page("a").tags
    assert all(each.startswith("https://forge.test/blob/") for each in page.links)
    assert not re.search(r"[@#]\w|:\w+:", page.prose)
    assert not re.search(r"^/|^\s*::", page.markdown.replace("\n  ", " "), re.MULTILINE)


def test_the_longest_verdict_fits_and_says_what_it_left_out():
    verdict = verdict_saying("\N{PILE OF POO}@`\n" * 300, many=200)
    text = to_markdown(verdict, linker("https://forge.test/blob", verdict, "-L"))
    assert len(text.encode()) <= 60_000
    assert re.search(r"and \d{3} more", text)
