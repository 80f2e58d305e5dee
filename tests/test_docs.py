import re
import runpy
import shlex
from pathlib import Path

import click
import pytest

from pytest_aqe.agents import protocol
from pytest_aqe.cli.commands import aqe

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```", page.read_text())


def test_the_reference_is_what_make_docs_writes():
    for path, text in runpy.run_path(ROOT / "docs/reference/generate.py")["pages"]().items():
        assert path.read_text() == text


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere_and_commands_parse(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists()
        if anchor:
            titles = re.findall(r"(?m)^#+ (.*)", path.read_text())
            assert anchor in [re.sub(r"[^\w -]", "", e).lower().replace(" ", "-") for e in titles]
    for line in re.findall(r"(?m)^aqe (.*)", "".join(blocks(page, "sh"))):
        command, words = aqe, shlex.split(line, comments=True)
        while words and isinstance(command, click.Group) and command.get_command(None, words[0]):
            command = command.get_command(None, words.pop(0))
        assert command is not aqe
        command.make_context("aqe", words)


def test_the_example_protocol_is_valid(tmp_path):
    (file := tmp_path / "own.yml").write_text(blocks(ROOT / "docs/automation.md", "yaml")[0])
    assert [*protocol.read(file).steps] == ["tests", "cause"]
