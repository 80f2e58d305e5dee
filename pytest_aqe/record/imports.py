"""Sees imports: each project module's as a piece of work, and who loads which package."""

import importlib
import sys
from collections import defaultdict
from collections.abc import Callable
from contextlib import AbstractContextManager
from importlib.machinery import SourceFileLoader
from types import ModuleType
from typing import Any

from pytest_aqe.evidence import Kind
from pytest_aqe.places import Places
from pytest_aqe.record.callers import Callers
from pytest_aqe.record.patches import Patches, as_import_machinery
from pytest_aqe.record.trace import Trace

Exec = Callable[[Any, Any], None]
Scope = Callable[[ModuleType, str], AbstractContextManager[None]]


class ImportWatch:
    def __init__(
        self, places: Places, callers: Callers, current: Callable[[], Trace], patches: Patches
    ) -> None:
        self._places, self._callers, self._current = places, callers, current
        self._patches = patches
        self.package_users: dict[str, set[str]] = defaultdict(set)
        self.in_child = False

    def start(self) -> None:
        self._patches.listen(
            {"import": self._on_first_import, "pickle.find_class": self._on_unpickling}
        )
        machinery: Any = importlib._bootstrap
        find = machinery._gcd_import

        # All of importlib.import_module passes here, also when the module is loaded already.
        @as_import_machinery
        def _gcd_import(name: Any, package: Any = None, level: int = 0) -> Any:
            __tracebackhide__ = True
            if isinstance(name, str) and not self._callers.find().is_rig:
                base = str(package).rsplit(".", level - 1)[0] if level else ""
                self._current().inputs.add((Kind.IMPORT, ".".join(filter(None, (base, name)))))
            return find(name, package, level)

        self._patches.set(machinery, "_gcd_import", _gcd_import)

    def _on_first_import(self, args: tuple[Any, ...]) -> None:
        package = args[0].partition(".")[0]
        if package not in sys.stdlib_module_names:
            caller = self._callers.find()
            if caller.package != package:
                self.package_users[package].update(() if caller.is_rig else [caller.package])
                self._current().inputs.add((Kind.PACKAGE, package))

    def _on_unpickling(self, args: tuple[Any, ...]) -> None:
        if not self._callers.find().is_rig:
            # The last part of the module's name stands for it, as it does in a doctest.
            words = str(args[0]).rpartition(".")[2], *str(args[1]).split(".")
            self._current().inputs.update((Kind.WORD, each) for each in words)

    def wrap_loaders(self, loaders: list[Any], scope: Scope, tell: Callable[[str], None]) -> None:
        """`scope` is put around each import of the project's, and `tell` follows each other one."""
        for loader in (SourceFileLoader, *loaders):
            self._patches.set(loader, "exec_module", self._wrapped(loader.exec_module, scope, tell))

    def _wrapped(self, run: Exec, scope: Scope, tell: Callable[[str], None]) -> Exec:
        @as_import_machinery
        def exec_module(loader: Any, module: ModuleType) -> None:
            __tracebackhide__ = True
            own = object.__getattribute__(module, "__dict__")  # a lazy module would load itself
            path = self._places.source(str(own.get("__file__") or "<none>"))
            # A module that is not registered runs again for whoever wants it next.
            is_registered = sys.modules.get(own.get("__name__")) is module
            if not path or self.in_child or not is_registered:
                run(loader, module)
                return tell(str(own.get("__name__")))
            with scope(module, path):
                return run(loader, module)

        return exec_module
