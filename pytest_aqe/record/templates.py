"""Template engines load a template once. Each later use is credited with all that this took."""

import sys
from collections.abc import Callable, Hashable
from functools import wraps
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

from pytest_aqe.evidence import Kind
from pytest_aqe.record.patches import Patches, as_import_machinery
from pytest_aqe.record.trace import Trace

if TYPE_CHECKING:
    from pytest_aqe.record.recorder import Recorder

Key = Callable[..., Hashable]
# By module: each class that keeps what it has loaded, its method that is asked for that, and what
# the engine tells one request from another by.
_LOADERS: dict[str, list[tuple[str, str, Key]]] = {
    "jinja2.environment": [
        ("Environment", "_load_template", lambda _, name, *more, **named: name),
        ("Template", "_get_default_module", lambda *args, **named: None),
    ],
    "django.template.loaders.cached": [
        ("Loader", "get_template", lambda loader, *args, **named: loader.cache_key(*args, **named))
    ],
}


class TemplateWatch:
    def __init__(self, recorder: "Recorder", patches: Patches) -> None:
        self._recorder, self._patches = recorder, patches

    def start(self) -> None:
        for name in _LOADERS:
            self.on_import(name)

    def on_import(self, name: str) -> None:
        for owner, method, key in _LOADERS.get(name, ()):
            kind = getattr(sys.modules.get(name), owner, None)
            if load := getattr(kind, method, None):
                self._patches.set(kind, method, self._remembering(load, key))
                # A plugin may have imported it before recording began.
                self._recorder.imports.package_users.setdefault(name.partition(".")[0], set())

    def _remembering(self, load: Callable[..., Any], key_of: Key) -> Callable[..., Any]:
        recorder = self._recorder
        loads: WeakKeyDictionary[object, dict[object, Trace]] = WeakKeyDictionary()

        @wraps(load)
        @as_import_machinery
        def wrapper(loader: Any, *args: Any, **named: Any) -> Any:
            __tracebackhide__ = True
            try:
                known, key = loads.setdefault(loader, {}), key_of(loader, *args, **named)
                hash(key)
            except Exception:  # the engine's own error is the one to show
                return load(loader, *args, **named)
            user = recorder.current()
            if key in known:
                _credit(known[key], user)
                return load(loader, *args, **named)
            recorder.enter(first := Trace())
            try:
                return load(loader, *args, **named)
            finally:
                recorder.leave(first)
                first.inputs = {each for each in first.inputs if each[0] != Kind.KEPT}
                known[key] = first
                _credit(first, user)
                user.writes |= first.writes
                user.children |= first.children
                user.spawned += first.spawned

        return wrapper


def _credit(load: Trace, user: Trace) -> None:
    user.add_lines(load.lines, load.arcs)
    user.inputs |= load.inputs
