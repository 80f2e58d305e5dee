"""Builds the outline of a source file."""

import ast
import warnings
from hashlib import blake2b
from typing import Any

from pytest_aqe.source.expressions import Reader, dotted
from pytest_aqe.source.outline import NOT_AT_IMPORT, OWN_GLOBALS, SETTER, Import, Outline, Unit

_BLOCKS = ("body", "handlers", "cases", "orelse", "finalbody")
_BRANCHES = (ast.If, ast.For, ast.AsyncFor, ast.While, ast.ExceptHandler, ast.match_case)
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
# The recorder watches these itself, and pytest undoes the last two after each test.
_WATCHED = ("os.environ", "os.remove", "os.path", "warnings.", "pytest.")


def tree_of(source: bytes | str) -> ast.Module:
    """Its warnings are for its own import to give."""
    with warnings.catch_warnings(action="ignore"):
        return ast.parse(source)


def outline_of(source: bytes) -> Outline | None:
    """None if Python cannot compile it."""
    try:
        return _Builder(tree_of(source)).outline
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None


class _Function:
    """What a def's statements have in common."""

    def __init__(self, index: int) -> None:
        self.index = index
        self.locals: set[str] = set()
        self.imported: set[str] = set()
        self.outer: set[str] = set()  # declared global or nonlocal
        self.loads: set[str] = set()
        self.stored_in: set[str] = set()
        self.looked_up: set[str] = set()
        self.yields = self.returns = False


class _Builder:
    def __init__(self, tree: ast.Module) -> None:
        self.units: list[Unit] = []
        self.imports: list[Import] = []
        self.definitions: dict[str, str] = {}
        self.memos: set[str] = set()
        self.declared_global: set[str] = set()
        self.setting: list[tuple[str, int, bool]] = []
        self._block(tree.body, -1, "body", _Function(-1), True)
        self.outline = Outline.of(
            self.units,
            imports=self.imports,
            definitions=self.definitions,
            memos=sorted(self.memos),
            setters=self._module_setters(),
        )

    def _block(
        self, nodes: list[Any], parent: int, slot: str, function: _Function, top: bool
    ) -> None:
        for position, node in enumerate(nodes):
            index, reader = len(self.units), Reader()
            reader.text += slot, type(node).__name__
            kind, scope = self._read(node, reader, index, function)
            if kind == "silent" and isinstance(node, ast.Expr) and position == 0:
                owner = self.units[parent].kind if parent >= 0 else "def"
                kind = "doc" if owner in ("def", "class") else kind
            self._note(node, reader, index, function)
            if top and kind != "import":
                decorated = kind == "def" and node.decorator_list
                self.definitions |= dict.fromkeys(reader.stores, "object" if decorated else kind)
            first, last, end = _lines(node)
            calls = [dotted(call) for call in reader.calls] if function.index < 0 else []
            self.units.append(
                Unit(
                    kind, _digest(reader), first, last, end, parent, slot,
                    function.index, reader.stores, [*reader.tokens, *reader.loads], calls, scope,
                )
            )  # fmt: skip
            if kind == "def":
                self._function(node, index, function)
                self._defaults(node, index, function)
            elif kind == "class":
                self._class(node, index, function)
            elif kind in ("branch", "block"):
                for name in _BLOCKS:
                    self._block(getattr(node, name, []), index, name, function, top)

    def _read(
        self, node: Any, reader: Reader, index: int, function: _Function
    ) -> tuple[str, list[str]]:
        """Read the statement's own syntax, and return its kind and scope."""
        if isinstance(node, (*_FUNCTIONS, ast.ClassDef)):
            return _read_definition(node, reader)
        if isinstance(node, ast.Import | ast.ImportFrom):
            self._read_import(node, reader, index, function)
            return "import", []
        for field in node._fields:
            if field == "annotation" and function.index >= 0 and not self._in_class(index, node):
                reader.read_text_only(node.annotation)
            elif field not in _BLOCKS and field != "type_comment":
                reader.read(getattr(node, field))
        if isinstance(node, ast.ExceptHandler) and node.name:
            reader.stores.append(node.name)
        if isinstance(node, ast.If) and function.index < 0 and _is_never_true(node.test):
            reader.tokens.add(NOT_AT_IMPORT)
        if isinstance(node, _BRANCHES):
            return "branch", []
        if hasattr(node, "body") or isinstance(node, ast.Match):
            return "block", []
        if isinstance(node, ast.AugAssign):
            reader.loads.update(reader.stores)
            return "mutate", []
        if isinstance(node, ast.Global | ast.Nonlocal):
            function.outer.update(node.names)
            self.declared_global.update(node.names if isinstance(node, ast.Global) else ())
            return "silent", []
        if isinstance(node, ast.Expr):
            return ("silent" if isinstance(node.value, ast.Constant) else "call"), []
        if reader.targets:
            return "mutate", []
        if isinstance(node, ast.AnnAssign) and not node.value and function.index >= 0:
            return "silent", []
        return ("assign" if reader.stores else "other"), []

    def _in_class(self, index: int, node: ast.stmt) -> bool:
        """Annotations in a class body are evaluated even when the class is inside a function."""
        for unit in reversed(self.units):
            if unit.kind in ("def", "class") and unit.end >= node.lineno:
                return unit.kind == "class"
        return False

    def _read_import(
        self, node: ast.Import | ast.ImportFrom, reader: Reader, index: int, function: _Function
    ) -> None:
        at_import, is_certain = function.index < 0, node.col_offset == 0
        for each in node.names:
            if isinstance(node, ast.Import):
                alias = each.asname or each.name.partition(".")[0]
                found = Import(each.name, "", alias, index, at_import, is_certain)
            else:
                module = "." * node.level + (node.module or "")
                found = Import(
                    module, each.name, each.asname or each.name, index, at_import, is_certain
                )
            self.imports.append(found)
            reader.text += found[:3]
            reader.stores.append(found.alias)
            function.imported.add(found.alias)

    def _note(self, node: Any, reader: Reader, index: int, function: _Function) -> None:
        """Note what the statement changes, and what it adds to its function."""
        changed = [dotted(target) for target in reader.targets]
        function.stored_in.update(name.rpartition(".")[2] for name in changed)
        function.stored_in.update(function.outer.intersection(reader.stores))
        for call in reader.calls:
            if type(call) is ast.Attribute and SETTER.match(call.attr):
                holder = dotted(call.value)
                if call.attr == "setdefault":
                    function.stored_in.add(holder.rpartition(".")[2])
                if isinstance(node, ast.Expr) or call.attr == "setdefault":
                    changed.append(f"{holder}.{call.attr}")
        if isinstance(node, ast.Expr) and type(getattr(node.value, "func", None)) is ast.Name:
            callee = dotted(node.value)
            self.setting += [(callee, index, False)] if SETTER.match(callee) else []
        for name in changed:
            reader.tokens.update("!" + part for part in name.split(".") if part)
        # The recorder sees for itself whether `module.name = value` in a function is undone.
        seen = [dotted(each) for each in reader.targets if _is_plain_attribute(each)]
        self.setting += [(name, index, function.index >= 0 and name in seen) for name in changed]
        reader.tokens.update("!" + name for name in function.outer.intersection(reader.stores))
        if "sys.modules" in reader.tokens and "__name__" in reader.loads:
            reader.tokens.add(OWN_GLOBALS)
        function.locals.update(reader.stores)
        function.loads |= reader.loads
        function.yields |= reader.yields
        if isinstance(node, ast.Return) and node.value:
            function.returns = True
        if isinstance(node, ast.Return | ast.Assign | ast.AnnAssign) and node.value:
            function.looked_up.update(dotted(node.value).split(".")[-2:])

    def _class(self, node: ast.ClassDef, index: int, function: _Function) -> None:
        before = set(function.locals)
        self._block(node.body, index, "body", function, False)
        function.locals = before  # the class's names are not the function's

    def _function(self, node: Any, index: int, enclosing: _Function) -> None:
        function = _Function(index)
        function.locals.update(each.arg for each in _parameters(node.args))
        self._block(node.body, index, "body", function, False)
        own = function.locals - function.outer
        free = function.loads - own
        enclosing.loads |= free
        scope = self.units[index].scope
        scope += own
        scope += ("^" + name for name in free | function.outer)
        scope += ["<yield>"] if function.yields else []
        if function.returns:
            self.memos |= function.stored_in & function.looked_up
        # A local is not the global of the same name, unless an import bound it.
        plain = own - function.imported - self.declared_global
        hidden = plain | {"*" + name for name in plain}
        for unit in self.units[index + 1 :]:
            unit.tokens[:] = [token for token in unit.tokens if token not in hidden]

    def _defaults(self, node: Any, parent: int, function: _Function) -> None:
        """A unit of their own, since they reach only those who call or inspect the function."""
        if values := [*node.args.defaults, *filter(None, node.args.kw_defaults)]:
            reader, header = Reader(), self.units[parent]
            reader.read(values)
            function.loads |= reader.loads
            self.units.append(
                header._replace(
                    kind="defaults", digest=_digest(reader), end=header.last, parent=parent,
                    slot="defaults", binds=[], tokens=[*reader.tokens, *reader.loads],
                    calls=[dotted(call) for call in reader.calls], scope=[],
                )
            )  # fmt: skip

    def _module_setters(self) -> list[tuple[str, int, str, str]]:
        imported = {each.alias: each for each in self.imports if not each.module.startswith(".")}
        setters = []
        for name, index, is_plain in self.setting:
            root, _, rest = name.partition(".")
            source, unit = imported.get(root), self.units[index]
            if source is None or root not in unit.tokens:  # or it is a local of the same name
                continue
            full = ".".join(filter(None, (source.module, source.name, rest)))
            if full.startswith(_WATCHED):
                continue
            # What its readers mention: "random" for numpy.random.seed, and "argv" for sys.argv.
            parts = [part for part in full.split(".") if part not in ("os", "sys")] or [full]
            state = "random" if "random" in parts else parts[0]
            unit.tokens.append("~" + source.module)
            if source.name or not is_plain:
                setters.append((source.module, unit.first, state, unit.digest))
        return setters


def _is_plain_attribute(node: ast.expr) -> bool:
    return isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name)


def _is_never_true(test: ast.expr) -> bool:
    match test:
        case ast.Name(id="TYPE_CHECKING") | ast.Attribute(attr="TYPE_CHECKING"):
            return True
        case ast.Compare(ast.Name(id="__name__"), [ast.Eq()], [ast.Constant(value="__main__")]):
            return True
    return False


def _parameters(args: ast.arguments) -> list[ast.arg]:
    starred = filter(None, (args.vararg, args.kwarg))
    return [*args.posonlyargs, *args.args, *args.kwonlyargs, *starred]


def _read_definition(node: Any, reader: Reader) -> tuple[str, list[str]]:
    reader.text.append(node.name)
    reader.stores.append(node.name)
    reader.read(node.decorator_list)
    decorators = ["@" + dotted(each) for each in node.decorator_list]
    reader.read(getattr(node, "type_params", []))
    if isinstance(node, ast.ClassDef):
        reader.read(node.bases)
        reader.read(node.keywords)
        metaclasses = [each.value for each in node.keywords if each.arg == "metaclass"]
        bases = [*map(dotted, node.bases), *("=" + dotted(each) for each in metaclasses)]
        return "class", decorators + ["(" + each for each in bases]
    # Only a decorator can act on annotations at import. Others must name the function to get them.
    plain = all(each in _PLAIN_DECORATORS for each in decorators)
    (reader.read_text_only if plain else reader.read)([_parameters(node.args), node.returns])
    args = node.args
    optional = len(args.defaults), [each is None for each in args.kw_defaults]
    shape = len(args.posonlyargs), len(args.args), not args.vararg, not args.kwarg, optional
    reader.text.append(repr(shape))
    return "def", decorators


def _digest(reader: Reader) -> str:
    text = "\0".join(reader.text).encode(errors="backslashreplace")
    return blake2b(text, digest_size=8).hexdigest()


_PLAIN_DECORATORS = ("@property", "@staticmethod", "@classmethod")


def _lines(node: Any) -> tuple[int, int, int]:
    """The first line, the last line of the header, and the last line of all."""
    body = getattr(node, "body", None) or getattr(node, "cases", None)
    first = _first_line(node)
    if not body:
        return first, node.end_lineno, node.end_lineno
    end = getattr(node, "end_lineno", None) or body[-1].end_lineno
    header = [
        child.end_lineno or first
        for child in ast.iter_child_nodes(node)
        if isinstance(child, ast.expr | ast.pattern | ast.keyword)
    ]
    return first, max(getattr(node, "lineno", first), _first_line(body[0]) - 1, *header), end


def _first_line(node: Any) -> int:
    if isinstance(node, ast.match_case):
        return node.pattern.lineno
    decorators = getattr(node, "decorator_list", None)
    return int((decorators[0] if decorators else node).lineno)
