"""Reads the pytest command: what it asks for, and which of its settings can change a verdict."""

import os
import re
import sys
import warnings
from contextlib import suppress
from pathlib import Path
from typing import Any

import pytest

from pytest_aqe import __version__, fingerprints, masking
from pytest_aqe.evidence import REVISION, path_of
from pytest_aqe.impact.plan import Request
from pytest_aqe.plugin.context import Context
from pytest_aqe.processes import with_options

# Options and ini keys that decide which tests there are, but not how one of them ends.
_FILTERS = frozenset((
    "keyword", "markexpr", "deselect", "ignore", "ignore_glob", "doctestmodules", "doctestglob",
    "collect_in_virtualenv", "keepduplicates", "markers", "norecursedirs", "python_files",
    "python_classes", "python_functions", "testpaths", "strict_markers", "strict_config",
))  # fmt: skip
# Those that only change what is shown, where it goes, or how the tests are shared out. They go by
# their owner, since a project without that plugin may have an option of the same name.
_HARMLESS = {
    "_pytest": """addopts basetemp cache_dir cacheclear cacheshow capture code_highlight collectonly
        color console_output_style continue_on_collection_errors debug disable_warnings durations
        durations_min failedfirst faulthandler_timeout file_or_dir fold_skipped force_short_summary
        fulltrace inifilename junit_duration_report junit_family junit_log_passing_tests
        junit_logging junit_suite_name junitprefix last_failed_no_failures lf log_cli
        log_cli_date_format log_cli_format log_cli_level log_file log_file_date_format
        log_file_format log_file_level log_file_mode maxfail minversion newfirst no_header
        no_summary override_ini pastebin plugins pyargs reportchars rootdir show_fixtures_per_test
        showcapture showfixtures showlocals stepwise stepwise_reset stepwise_skip tbstyle
        tmp_path_retention_count tmp_path_retention_policy trace traceconfig truncation_limit_chars
        truncation_limit_lines usepdb usepdb_cls verbose verbosity_assertions verbosity_subtests
        verbosity_test_cases xfail_tb xmlpath""",
    "xdist": """dist distload loadgroup loadscopereorder looponfail looponfailroots maxprocesses
        maxschedchunk maxworkerrestart numprocesses px rsyncdir rsyncdirs rsyncignore testrunuid
        tx""",
    "pytest_cov": """cov_append cov_branch cov_config cov_context cov_fail_under cov_precision
        cov_report cov_source no_cov no_cov_on_fail""",
    "pytest_randomly": "randomly_seed",
    "random_order": "random_order_seed",
    "pytest_html": "htmlpath self_contained_html",
    "pytest_jsonreport": "json_report json_report_file",
    "pytest_reportlog": "report_log",
    "pytest_instafail": "instafail",
    "pytest_sugar": "force_sugar",
}
_ADDRESS = re.compile(r" at 0x[0-9a-f]+")
_DRY = (
    "collectonly", "setuponly", "setupplan", "showfixtures", "show_fixtures_per_test", "cacheshow",
    "markers",
)  # fmt: skip


def is_dry(options: object) -> bool:
    """Whether pytest only looks at the tests."""
    return any(getattr(options, name, False) for name in _DRY)


def in_one_process(config: pytest.Config) -> list[str]:
    """Options for a pytest of our own, which needs no workers and reports no coverage."""
    option = config.option
    return ["-n0", "--dist=no"] * hasattr(option, "numprocesses") + ["--no-cov"] * hasattr(
        option, "no_cov"
    )


def _given(config: pytest.Config) -> dict[str, Any]:
    """The options and ini values that differ from their defaults, by name."""
    parser = config._parser
    with warnings.catch_warnings(action="ignore"):
        defaults = vars(parser.parse_known_args([]))
        given = {k: v for k, v in vars(config.option).items() if v != defaults.get(k, v)}
        for name, (_help, _type, default) in parser._inidict.items():
            with suppress(ValueError, TypeError, pytest.UsageError):
                if (value := config.getini(name)) != default and value not in (None, "", []):
                    given.setdefault(name, value)
    return given


class Invocation:
    def __init__(self, context: Context) -> None:
        self._context, self._config = context, context.config
        self._given = _given(context.config)
        owned = " ".join(names for owner, names in _HARMLESS.items() if owner in sys.modules)
        self._harmless = {*owned.split(), *(n for n in self._given if n.partition("_")[0] == "aqe")}
        self.named: list[str] = []
        """Test ids on the command line. Those tests always run."""
        self.paths: list[str] = []
        for argument in self._config.args:
            path, separator, rest = argument.partition("::")
            full = Path(os.path.abspath(self._config.invocation_params.dir / path))
            self.paths.append(context.name(full) if full.exists() else ".")
            if separator:
                self.named.append(context.test_id(f"{self.paths[-1]}::{rest}"))

    def _hash(self, value: object) -> str:
        text = _ADDRESS.sub("", repr(sorted(map(repr, value)) if isinstance(value, set) else value))
        return fingerprints.of_text(
            self._context.mask(text.replace(str(self._config.rootpath), ""))
        )

    def settings(self) -> dict[str, str]:
        """A fingerprint of each thing that any test may depend on, under a name for messages."""
        context, config = self._context, self._config
        found: dict[str, object] = {
            f"setting {name}": "set" if masking.is_secret(name) else value
            for name, value in self._given.items()
            if name not in _FILTERS and name not in self._harmless
        }
        manager = config.pluginmanager  # a distribution's name would take reading its metadata
        plugins = {manager.get_name(each) or "" for each, _ in manager.list_plugin_distinfo()}
        found |= {
            "set of plugins": sorted(plugins),
            "version or Python's": (
                __version__,
                REVISION,
                pytest.__version__,
                sys.version_info[:],
                sys.flags.optimize,
            ),
            "warning filters": sys.warnoptions,
            "working directory": context.name(config.invocation_params.dir),
            "import path": context.import_folders,
            "choice of branch coverage": context.branches,
            "table of declared inputs": (context.settings.inputs, context.settings.ignore_inputs),
        }
        return {name: self._hash(value) for name, value in found.items()}

    def arguments(self) -> list[str]:
        """Those of the command, with which it could be given again in the rootdir."""
        config = self._config
        found = (
            [*config.invocation_params.args]
            if config.invocation_params.dir == config.rootpath
            else []
        )
        seed = getattr(config.option, "randomly_seed", None)
        found = [each.replace(str(config.rootpath), ".") for each in found]
        found = with_options(found, *in_one_process(config))
        return [f"--randomly-seed={seed}", *found] if isinstance(seed, int) else found

    def outputs(self) -> list[str]:
        """Files that options name, such as a JUnit report, which are no input of any test."""
        values = (self._given[name] for name in sorted(self._harmless & self._given.keys()))
        texts = (text for v in values for text in (v.values() if isinstance(v, dict) else [v]))
        base = self._config.invocation_params.dir
        paths = (
            Path(os.path.abspath(base / text)) for text in texts if isinstance(text, str) and text
        )
        return [self._context.name(path) for path in paths if path.suffix]

    @property
    def is_narrowed(self) -> bool:
        """Whether tests are picked by name or by past results, as for a run in passing."""
        if self._config.option.aqe_whole:
            return self.follows_last_run
        return bool(self.named or self._given.get("keyword") or self.follows_last_run)

    @property
    def counts_warnings(self) -> bool:
        return "max_warnings" in self._given

    @property
    def follows_last_run(self) -> bool:
        return any(self._given.get(name) for name in ("lf", "stepwise", "stepwise_skip"))

    def request(self) -> Request:
        filters = sorted((name, repr(self._given[name])) for name in _FILTERS & self._given.keys())
        must_collect = [path_of(nodeid) for nodeid in self.named]
        # These pick among the items, or give paths that we have not resolved.
        if self.follows_last_run or self._config.getoption("pyargs"):
            must_collect.append(".")
        context = self._context
        effort = self._config.getoption("aqe_effort") or context.settings.effort
        return Request(
            self.paths,
            self._hash(filters),
            must_collect,
            context.places.started_seconds,
            effort,
            frozenset(context.quarantine.ids),
        )
