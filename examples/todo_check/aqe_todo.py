"""A check for the gate: each TODO comment must name a ticket."""

import re
import tokenize

from pytest_aqe.findings import Check, Checked, CheckRequest, Finding, Rule
from pytest_aqe.hooks import hookimpl
from pytest_aqe.listing import project_files

RULE = Rule("todo-without-ticket", "A TODO names no ticket", "File a ticket, and name it.")


def todos(request: CheckRequest) -> Checked:
    ticket = re.compile(request.settings.get("ticket", r"[A-Z]+-\d+"))
    findings, unread = [], []
    for name in project_files(request.root):
        if not name.endswith(".py"):
            continue
        try:
            with tokenize.open(request.root / name) as file:
                tokens = list(tokenize.generate_tokens(file.readline))
        except (SyntaxError, ValueError, tokenize.TokenError) as error:
            unread.append(f"{name} cannot be read: {error}")
            continue
        for kind, text, (line, _), *_ in tokens:
            if kind == tokenize.COMMENT and "TODO" in text and not ticket.search(text):
                findings.append(Finding(RULE, "error", text, name, line, subject=f"{name}:{text}"))
    return Checked(findings, not_measured=unread, metrics={"TODOs": len(findings)})


@hookimpl
def aqe_checks() -> list[Check]:
    return [Check("todo", todos)]
