"""The built-in formats of `aqe report`. Each imports what it needs when it is used."""

from collections.abc import Callable
from pathlib import Path

from pytest_aqe.hooks import Format, Results, hookimpl
from pytest_aqe.reports.files import write_whole


def _lcov(results: Results, output: Path) -> None:
    from pytest_aqe.coverage.lcov import to_lcov

    write_whole(output, to_lcov(results.files))


def _through_coverage_py(writer: str) -> Callable[[Results, Path], None]:
    def write(results: Results, output: Path) -> None:
        from pytest_aqe.coverage import export

        getattr(export, writer)(results.files, results.root, output)

    return write


@hookimpl
def aqe_formats() -> list[Format]:
    return [
        Format("lcov", _lcov),
        Format("cobertura", _through_coverage_py("write_cobertura")),
        Format("coverage-json", _through_coverage_py("write_json")),
        Format("coverage-html", _through_coverage_py("write_html"), "htmlcov"),
        Format("coverage-data", _through_coverage_py("write_data"), ".coverage"),
    ]
