"""Begins recording early where pytest imports the project before it starts its plugins.

pytest does so for a plugin in the project, and from 9.2 for a warning class that a filter names.
No hook is called that soon, so our .pth file calls `watch` as a pytest process starts.
"""

import importlib
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache, cached_property
from importlib.machinery import ModuleSpec
from typing import TYPE_CHECKING, Any

from pytest_aqe.record.patches import Patches, as_import_machinery

if TYPE_CHECKING:
    from pytest_aqe.places import Places

_NOT_THE_PROJECT = sys.stdlib_module_names | {"_pytest", "pytest_aqe"}
_patches = Patches()


@cache  # Python can read a .pth file twice
def watch() -> None:
    _before_each_load(_wait_for_config)


def _before_each_load(tell: Callable[[ModuleSpec], None]) -> None:
    machinery: Any = importlib._bootstrap
    load = machinery._load_unlocked

    @as_import_machinery
    def _load_unlocked(spec: ModuleSpec) -> Any:
        __tracebackhide__ = True
        # After a fault here, recording begins at the usual time, and bad input is reported then.
        with suppress(Exception):
            tell(spec)
        return load(spec)

    _patches.set(machinery, "_load_unlocked", _load_unlocked)


def _wait_for_config(_spec: ModuleSpec) -> None:
    if not (config_class := getattr(sys.modules.get("_pytest.config"), "Config", None)):
        return
    _patches.undo()
    usual = config_class.parse

    def parse(config: Any, args: list[str], *more: Any, **named: Any) -> Any:
        __tracebackhide__ = True
        _before_each_load(_Parsing(config, args).consider)
        try:
            return usual(config, args, *more, **named)
        finally:
            _patches.undo()

    _patches.set(config_class, "parse", parse)


class _Parsing:
    """pytest's reading of its command, during which it loads the plugins."""

    def __init__(self, config: Any, args: list[str]) -> None:
        self._config = config
        self._args = args
        """pytest adds `addopts` to this very list."""
        self._is_listening = True

    def consider(self, spec: ModuleSpec) -> None:
        if not self._is_listening or spec.name.partition(".")[0] in _NOT_THE_PROJECT:
            return
        if not (spec.has_location and hasattr(self._config, "known_args_namespace")):
            return
        self._is_listening = False
        if not any(each.startswith(("--aqe", "@")) for each in self._args):
            _patches.undo()
        elif self._places.is_own(self._places.source(str(spec.origin))):
            from pytest_aqe.entry import begin_early

            _patches.undo()
            begin_early(self._config, self._args)
        else:
            self._is_listening = True

    @cached_property
    def _places(self) -> "Places":
        from pytest_aqe.entry import loading_ourselves

        with loading_ourselves(self._config):
            from pytest_aqe.impact.packages import Installed
            from pytest_aqe.places import Places

            return Places(self._config.rootpath, Installed(sys.path).local_packages)
