"""Our accessibility findings beside axe-core's own, and how steady and how keen pictures are.

Takes axe.js from the axe-core package on npm, and local pages. They cannot load remote files.
"""

import argparse
import re
import shutil
import tempfile
import time
from collections import Counter
from pathlib import Path

from playwright.sync_api import sync_playwright

from pytest_aqe.operations import pages
from pytest_aqe.operations.base import Project

TAGS = ["wcag2a", "wcag2aa", "wcag21a", "wcag21aa", "wcag22aa"]
# Changes the last letter of the first visible word.
EDIT = """<script>addEventListener('load', () => {
  const texts = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
  while (texts.nextNode()) {
    const text = texts.currentNode;
    if (/[a-z]\\b/.test(text.data) && text.parentElement.checkVisibility())
      return text.data = text.data.replace(/[a-z]\\b/, (old) => old == 'c' ? 'e' : 'c');
  }
})</script>"""


def by_axe(script, files):
    found = Counter()
    with sync_playwright() as playwright:
        offline = ["--host-resolver-rules=MAP * ~NOTFOUND", "--no-proxy-server"]
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=offline)
        page = browser.new_page()
        page.add_init_script(path=script)
        for file in files:
            page.goto(file.as_uri())
            for each in page.evaluate("runOnly => axe.run({runOnly})", TAGS)["violations"]:
                found.update((each["id"], node["target"][0]) for node in each["nodes"])
    return found


def pictures(project, file, repeats):
    """The alarms on the unchanged page, and whether the edit was caught."""
    pages.visual(project, [str(file)], update=True)
    alarms = sum(pages.visual(project, [str(file)]).shell_code() != 0 for _ in range(repeats))
    before = file.read_bytes()
    try:
        file.write_bytes(before + EDIT.encode())
        return alarms, pages.visual(project, [str(file)]).is_bad()
    finally:
        file.write_bytes(before)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("axe", type=Path)
    parser.add_argument("files", type=Path, nargs="+")
    parser.add_argument("--pictures", type=int, default=2, help="of how many of the pages")
    options = parser.parse_args()
    files = [each.absolute() for each in options.files]
    with tempfile.TemporaryDirectory() as scratch:
        project = Project(Path(scratch), Path(scratch, ".aqe"), Path(scratch), hosts=())
        start = time.perf_counter()
        audit = pages.a11y(project, list(map(str, files)))
        seconds = time.perf_counter() - start
        ours = Counter((f.rule, re.search(r"\): (.*) on ", f.message)[1]) for f in audit.findings)
        theirs = by_axe(options.axe, files)
        print(
            f"{len(files)} pages, {seconds:.1f}s: {ours.total()} found, axe-core {theirs.total()}"
        )
        print(f"only ours: {ours - theirs}; only axe-core's: {theirs - ours}; {audit.not_measured}")
        for file in files[: options.pictures]:
            print(
                "{}: {} alarms in 20 runs; edit caught: {}".format(
                    file.name, *pictures(project, file, 20)
                )
            )


if __name__ == "__main__":
    main()
