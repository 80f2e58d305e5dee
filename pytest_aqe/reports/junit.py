"""The whole suite's results as JUnit XML, fresh tests included."""

import re
from collections.abc import Mapping
from typing import Any
from xml.etree.ElementTree import Element, SubElement, tostring

_ILLEGAL = re.compile("[^\t\n\r\x20-\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]")
_TAGS = {"failed": "failure", "error": "error", "skipped": "skipped", "xfailed": "skipped"}


def _legal(text: str) -> str:
    return _ILLEGAL.sub(lambda found: ascii(found[0])[1:-1], text)


def _add(suite: Element, test: Mapping[str, Any]) -> None:
    # Named as pytest's own --junitxml names them.
    bare, bracket, parameters = _legal(test["id"]).partition("[")
    path, *names = bare.split("::")
    *group, name = (path.removesuffix(".py").replace("/", "."), *names)
    seconds = str(test.get("seconds", 0))
    attributes = {"classname": ".".join(group), "name": name + bracket + parameters}
    case = SubElement(suite, "testcase", attributes, file=path, time=seconds)
    outcome = test.get("outcome", "unfinished")
    if test.get("quarantined"):
        SubElement(case, "skipped", message="It failed in quarantine.")
    elif failure := test.get("failure"):
        message = _legal(failure["message"])
        element = SubElement(case, _TAGS.get(outcome, "error"), message=message.partition("\n")[0])
        element.text = f"{_legal(failure['path'])}:{failure['line']}\n{message}"
    elif test.get("status") == "deferred":
        SubElement(case, "skipped", message="It was deferred, and is still owed.")
    elif outcome == "unfinished":
        SubElement(case, "error", message="It is owed, and did not finish.")
    elif outcome in _TAGS:
        SubElement(case, "skipped", message=outcome)
    # As Maven's Surefire has them, which is what readers of JUnit files know.
    tag, others = "rerunFailure", test.get("failures", [])[1:]
    if outcome == "flaky":
        tag, others = (
            "flakyFailure",
            test.get("failures", [{"message": "It failed in the last run."}]),
        )
    for each in others:
        SubElement(case, tag, message=_legal(each["message"]).partition("\n")[0]).text = _legal(
            each["message"]
        )
    if test.get("status") == "fresh":
        SubElement(case, "system-out").text = "Not run again: nothing that it used has changed."


def to_junit(report: Mapping[str, Any]) -> str:
    root = Element("testsuites")
    suite = SubElement(root, "testsuite", name="pytest", timestamp=report["run"]["started"][:-1])
    for test in (*report["collection_errors"], *report["tests"]):
        _add(suite, test)
    suite.attrib |= {"tests": str(len(suite)), "time": str(report["run"]["seconds"])}
    for key, tag in (("failures", "failure"), ("errors", "error"), ("skipped", "skipped")):
        suite.set(key, str(len(suite.findall(f"testcase/{tag}"))))
    return '<?xml version="1.0" encoding="utf-8"?>\n' + tostring(root, encoding="unicode")
