"""The built-in formats of `aqe report`. Each imports what it needs when it is used."""

import json
from collections.abc import Callable
from pathlib import Path

from pytest_aqe.hooks import Format, Results, hookimpl
from pytest_aqe.reports.files import write_whole


def _markdown(results: Results) -> str:
    from pytest_aqe.reports.markdown import linker, to_markdown

    return to_markdown(results.verdict, linker("", results.verdict, ""))


def _html(results: Results) -> str:
    from pytest_aqe.reports.html import to_html

    return to_html(results)


def _junit(results: Results) -> str:
    from pytest_aqe.reports.junit import to_junit

    return to_junit(results.report)


def _sarif(results: Results) -> str:
    from pytest_aqe.reports.sarif import to_sarif

    return json.dumps(to_sarif(results.findings, results.root))


def _codequality(results: Results) -> str:
    from pytest_aqe.reports.codequality import to_codequality

    return to_codequality(results.findings, results.verdict.folder)


def _lcov(results: Results) -> str:
    from pytest_aqe.coverage.lcov import to_lcov

    return to_lcov(results.files)


def _text(name: str, render: Callable[[Results], str]) -> Format:
    return Format(name, lambda results, output: write_whole(output, render(results)))


def _by_coverage_py(name: str, writer: str, usual_path: str = "") -> Format:
    def write(results: Results, output: Path) -> None:
        from pytest_aqe.coverage import export

        getattr(export, writer)(results.files, results.root, output)

    return Format(name, write, usual_path)


@hookimpl
def aqe_formats() -> list[Format]:
    return [
        _text("markdown", _markdown),
        _text("html", _html),
        _text("json", lambda results: json.dumps(results.report)),
        _text("junit", _junit),
        _text("sarif", _sarif),
        _text("codequality", _codequality),
        _text("lcov", _lcov),
        _by_coverage_py("cobertura", "write_cobertura"),
        _by_coverage_py("coverage-json", "write_json"),
        _by_coverage_py("coverage-html", "write_html", "htmlcov"),
        _by_coverage_py("coverage-data", "write_data", ".coverage"),
    ]
