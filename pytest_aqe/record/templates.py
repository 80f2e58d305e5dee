"""Template engines load a template once. Each later use is credited with all that this took."""

import sys
from collections.abc import Callable, Hashable
from functools import wraps
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

from pytest_aqe.record.patches import Patches, as_import_machinery
from pytest_aqe.record.trace import Trace

if TYPE_CHECKING:
    from pytest_aqe.record.recorder import Recorder

# By module: each class that keeps what it has loaded, and its method that is asked for that.
_LOADERS = {
    "jinja2.environment": [("Environment", "_load_template"), ("Template", "_get_default_module")],
    "django.template.loaders.cached": [("Loader", "get_template")],
}


class TemplateWatch:
    def __init__(self, recorder: "Recorder", patches: Patches) -> None:
        self._recorder, self._patches = recorder, patches

    def start(self) -> None:
        for name in _LOADERS:
            self.on_import(name)

    def on_import(self, name: str) -> None:
        for owner, method in _LOADERS.get(name, ()):
            kind = getattr(sys.modules.get(name), owner, None)
            if load := getattr(kind, method, None):
                self._patches.set(kind, method, self._remembering(load))

    def _remembering(self, load: Callable[..., Any]) -> Callable[..., Any]:
        recorder = self._recorder
        loads: WeakKeyDictionary[object, dict[object, Trace]] = WeakKeyDictionary()

        @wraps(load)
        @as_import_machinery
        def wrapper(loader: Any, *args: Any, **named: Any) -> Any:
            __tracebackhide__ = True
            if not isinstance(loader, Hashable):
                return load(loader, *args, **named)
            names = (each for each in (*args, *named.values()) if isinstance(each, str))
            # Django passes over the templates in `skip`, and so finds another of the same name.
            key = *names, len(named.get("skip") or ())
            user, known = recorder.current(), loads.setdefault(loader, {})
            if key in known:
                _credit(known[key], user)
                return load(loader, *args, **named)
            recorder.enter(first := Trace())
            try:
                return load(loader, *args, **named)
            finally:
                recorder.leave(first)
                known[key] = first
                _credit(first, user)
                user.writes |= first.writes
                user.children |= first.children
                user.spawned += first.spawned

        return wrapper


def _credit(load: Trace, user: Trace) -> None:
    user.add_lines(load.lines, load.arcs)
    user.inputs |= load.inputs
