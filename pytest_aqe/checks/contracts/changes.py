"""The breaking changes of each kind of API, against the base."""

import re
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pytest_aqe import documents
from pytest_aqe.checks.contracts.openapi import Comparing
from pytest_aqe.checks.contracts.references import Document
from pytest_aqe.errors import BadInput, needs_extra
from pytest_aqe.findings import Checked, CheckRequest, Finding, Level, Rule
from pytest_aqe.git.repository import Repository
from pytest_aqe.phrases import some

_MOST_TOKENS = 500_000
_ADVICE = "Keep the old form beside the new one, or suppress this with the plan for its users."
RULES = {
    kind: Rule(f"{kind.lower()}-break", f"A change breaks the {kind} API", _ADVICE)
    for kind in ("OpenAPI", "GraphQL", "Python")
}


def _finding(kind: str, level: Level, text: str, path: str, line: int) -> Finding:
    return Finding(RULES[kind], level, text, path, line, f"{path}:{text}")


def _line(text: str, word: str) -> int:
    found = re.search(rf"""(?m)^[ \t]*(?:\w+ )?["']?{re.escape(word)}["']?[ \t]*[:{{]""", text)
    return text.count("\n", 0, found.start()) + 1 if found else 1


def _publish_exports(module: Any) -> None:
    """With no `__all__`, griffe takes what a package imports from its own modules as private."""
    for name, each in module.members.items():
        if not each.is_alias and each.is_module:
            _publish_exports(each)
        elif each.is_alias and module.is_init_module and module.exports is None and name[0] != "_":
            each.public = each.target_path.startswith(module.package.name + ".")


def _made_async_or_not(old: Any, new: Any) -> Iterator[Any]:
    """griffe does not compare that."""
    for name, was in old.members.items():
        now = new.members.get(name)
        if (
            now is None
            or not was.is_public
            or not all(e.resolved for e in (was, now) if e.is_alias)
        ):
            continue
        if was.is_function and now.is_function and "async" in was.labels ^ now.labels:
            yield now.final_target if now.is_alias else now
        elif was.is_class or (was.is_module and not was.is_alias):
            yield from _made_async_or_not(was, now)


class Changes:
    def __init__(self, request: CheckRequest) -> None:
        assert request.base
        self._root, self._base, self._changed = request.root, request.base, request.changed or {}
        self._repository = Repository.needed(request.root)

    def _now(self, name: str) -> bytes:
        if not (path := self._root / name).resolve().is_relative_to(self._root.resolve()):
            raise BadInput(f"{name} is outside the project")
        return documents.content(path)

    def _before(self, name: str) -> bytes:
        found = self._repository.contents(self._base, [name]).get(name)
        if found is None or len(found) > documents.MAX_BYTES:
            raise BadInput(f"the base's {name} is missing or too large")
        return found

    def _old_name(self, name: str) -> str | None:
        """None if it is new."""
        old = self._changed.get(name, name)
        if not (old and self._repository.contents(self._base, [old])):
            self._now(name)
            return None
        return old

    def openapi(self, name: str) -> Checked:
        old_name = self._old_name(name)
        if not (self._root / name).exists():
            return Checked([_finding("OpenAPI", "error", "The document is gone.", name, 0)])
        new, text = Document(name, self._now), documents.text(self._now(name))
        if not old_name:
            return Checked(notes=[f"{name} is new."])
        try:
            found = dict.fromkeys(Comparing(Document(old_name, self._before), new).breaks())
        except (TypeError, AttributeError, LookupError, RecursionError) as error:
            raise BadInput(
                f"{name} does not follow OpenAPI, now or on the base ({error!r})"
            ) from error
        lines = {title: _line(text, title.partition(" ")[2]) for title, _ in found}
        remote = [f"{name}: these were not fetched or compared: {some(sorted(new.remote))}"]
        return Checked(
            [
                _finding(
                    "OpenAPI",
                    each.level,
                    f"{title}{each.place and ', '}{each.place}: {each.text}",
                    name,
                    lines[title],
                )
                for title, each in found
            ],
            notes=remote * bool(new.remote),
        )

    def graphql(self, name: str) -> Checked:
        with needs_extra("contracts"):
            import graphql

        old_name = self._old_name(name)
        if not (self._root / name).exists():
            return Checked([_finding("GraphQL", "error", "The schema is gone.", name, 0)])
        text = documents.text(self._now(name))
        try:
            new = graphql.build_schema(text, assume_valid_sdl=True, max_tokens=_MOST_TOKENS)
            if not old_name:
                return Checked(notes=[f"{name} is new."])
            old = graphql.build_schema(
                documents.text(self._before(old_name)), assume_valid_sdl=True
            )
        except (graphql.GraphQLError, TypeError, RecursionError) as error:
            said = (
                "it is nested too deep" if isinstance(error, RecursionError) else str(error)[:300]
            )
            raise BadInput(f"{name} is not a GraphQL schema, now or on the base: {said}") from error
        kinds: list[tuple[Level, Any]] = [
            ("error", e) for e in graphql.find_breaking_changes(old, new)
        ]
        kinds += (
            ("warning", each)
            for each in graphql.find_dangerous_changes(old, new)
            if "OPTIONAL" not in each.type.name
        )
        return Checked(
            [
                _finding(
                    "GraphQL",
                    level,
                    each.description,
                    name,
                    _line(text, re.split(r"\W", each.description)[0]),
                )
                for level, each in kinds
            ]
        )

    def python(self, folder: str) -> Checked:
        """The code is read, and never imported."""
        if not (self._root / folder).exists():
            raise BadInput(f"there is no folder {folder}: give a package's path, such as src/NAME")
        top = Path(folder)  # its imports may start from a package further up
        while top.parent.name and (self._root / top.parent / "__init__.py").exists():
            top = top.parent
        listed = self._repository.names(
            "ls-tree",
            "-rz",
            "--name-only",
            self._base,
            "--",
            self._repository.from_top(top.as_posix()),
        )
        if not (
            sources := self._repository.contents(
                self._base, [n for n in listed if n.endswith((".py", ".pyi"))]
            )
        ):
            return Checked(notes=[f"{folder} is new."])
        with tempfile.TemporaryDirectory(prefix="aqe-") as scratch:
            for name, content in sources.items():
                (path := Path(scratch, name)).parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(content)
            if not Path(scratch, folder).exists():
                return Checked(notes=[f"{folder} is new."])
            return Checked(list(self._of_python(Path(scratch), folder, top)))

    def _of_python(self, old_root: Path, folder: str, top: Path) -> Iterator[Finding]:
        with needs_extra("contracts"):
            import griffe

        try:
            old, new = (
                griffe.load(
                    ".".join(Path(folder).with_suffix("").relative_to(top.parent).parts),
                    search_paths=[each / top.parent],
                    try_relative_path=False,
                    allow_inspection=False,
                    resolve_aliases=True,
                    resolve_implicit=True,
                    resolve_external=False,
                )
                for each in (old_root, self._root)
            )
        except (griffe.GriffeError, ImportError) as error:
            raise BadInput(f"{folder} cannot be read, now or on the base: {error}") from error
        _publish_exports(old)
        for each in _made_async_or_not(old, new):
            name = each.filepath.relative_to(self._root).as_posix()
            yield _finding(
                "Python", "error", f"{each.path}: async has come or gone", name, each.lineno
            )
        for each in griffe.find_breaking_changes(old, new):
            holder = each.obj.parent if each.obj.is_alias and each.obj.parent else each.obj
            file = holder.filepath if isinstance(holder.filepath, Path) else self._root / folder
            is_gone = file.is_relative_to(old_root)
            name = file.relative_to(old_root if is_gone else self._root).as_posix()
            parameter = (
                getattr(each.old_value or each.new_value, "name", "")
                if "Parameter" in each.kind.value
                else ""
            )
            # A version, or another constant, changes in every release.
            is_value = each.kind in (
                griffe.BreakageKind.ATTRIBUTE_CHANGED_VALUE,
                griffe.BreakageKind.PARAMETER_CHANGED_DEFAULT,
            )
            text = f"{each.obj.path}{parameter and f'({parameter})'}: {each.kind.value}"
            yield _finding(
                "Python",
                "warning" if is_value else "error",
                text,
                name,
                0 if is_gone else holder.lineno or 1,
            )
