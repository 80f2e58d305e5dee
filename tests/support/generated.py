"""Random projects, and random edits to them, for comparing selection with plain pytest."""

import random
import re

MODULES, TEST_FILES = 3, 3
# Each defines `{f}(x)` in another way. `{e}` is an expression over x and earlier definitions.
DEFINITIONS = (
    "def {f}(x):\n    return {e}",
    "def {f}(x):\n    if x % 2:\n        return {e}\n    x += {n}\n    return {e}",
    "def {f}(x, y={n}):\n    return y + {e}",
    "{F} = {n}\ndef {f}(x):\n    return {F} + {e}",
    "{F} = [{e} for x in range(4)]\ndef {f}(x):\n    return {F}[x % 4]",
    "@functools.cache\ndef {f}(x):\n    return {e}",
    "{F} = {{}}\ndef {f}(x):\n    if x not in {F}:\n        {F}[x] = {e}\n    return {F}[x]",
    "{F} = None\ndef {f}(y):\n    global {F}\n    if {F} is None:\n        x = 1\n"
    "        {F} = {e}\n    return {F} + y",
    "class {F}:\n    size = {n}\n    def get(self, x):\n        return self.size + {e}\n"
    "class {F}Sub({F}):\n    pass  # override\ndef {f}(x):\n    return {F}Sub().get(x)",
    "class {F}:\n    @functools.cached_property\n    def value(self):\n        x = 2\n"
    "        return {e}\n{F}_ONE = {F}()\ndef {f}(x):\n    return {F}_ONE.value + x",
    "@base.register\ndef _{f}(x):\n    return {e}\ndef {f}(x):\n    return base.TABLE['_{f}'](x)",
    "def {f}(x):\n    try:\n        return 12 // (x % 3) + {n}\n    except ZeroDivisionError:\n"
    "        return {e}",
    "def {f}(x):\n    return base.OPTIONS['level'] + {e}",
    "def {f}(x):\n    return int(os.environ.get('LEVEL', '{n}')) + {e}",
    "def {f}(x):\n    return int(pathlib.Path('data.txt').read_text()) + {e}",
    "{f} = lambda x: {e}",
)
PRELUDES = (
    *[""] * 10,
    "    base.OPTIONS['level'] = {n}\n",
    "    os.environ['LEVEL'] = '{n}'\n",
)
HEADER = "import functools, os, pathlib, pytest\nimport base\n"
BASE = (
    "OPTIONS = {'level': 100}\nTABLE = {}\n"
    "def register(f):\n    TABLE[f.__name__] = f\n    return f\n"
)


class Generated:
    def __init__(self, project, seed):
        self.project, self.random = project, random.Random(seed)
        self.functions = []
        self.counter = 0
        files = {"base.py": BASE, "data.txt": "100"}
        for number in range(MODULES):
            imports = "".join(f"import m{earlier}\n" for earlier in range(number))
            body = [self._definition(f"m{number}") for _ in range(4)]
            files[f"m{number}.py"] = HEADER + imports + "\n".join(body) + "\n"
        modules = "".join(f"import m{number}\n" for number in range(MODULES))
        files["conftest.py"] = (
            f"{HEADER}{modules}@pytest.fixture(scope='session')\n"
            f"def wide():\n    x = 3\n    return {self._expression()}\n"
        )
        for number in range(TEST_FILES):
            files[f"test_{number}.py"] = HEADER + modules + "".join(self._test() for _ in range(4))
        project.write(files)
        self._history = [self._files()]

    def _number(self):
        return self.random.randrange(100, 1000)

    def _expression(self, module=""):
        if not self.functions or self.random.random() < 0.3:
            return f"x * {self._number()}"
        owner, name = self.random.choice(self.functions)
        return f"{name if owner == module else f'{owner}.{name}'}(x)"

    def _definition(self, module):
        self.counter += 1
        name, text = f"f{self.counter}", self.random.choice(DEFINITIONS)
        text = re.sub("{e}", lambda _: self._expression(module), text)
        self.functions.append((module, name))
        return text.format(f=name, F=name.upper(), n=self._number())

    def _test(self):
        self.counter += 1
        prelude = self.random.choice(PRELUDES).format(n=self._number())
        fixture = self.random.choice(("", "", "", "wide"))
        return (
            f"def test_{self.counter}({fixture}):\n{prelude}    x = {self.random.randrange(4)}\n"
            f"    got = {self._expression()} + {fixture or 0}\n"
            f"    assert got == -{self.counter}  # test_{self.counter}\n"
        )

    def _files(self):
        paths = (*self.project.root.glob("*.py"), self.project.root / "data.txt")
        return {path.name: path.read_text() for path in sorted(paths)}

    def accept(self, run):
        """Make the failed tests expect what they got."""
        for nodeid, message in run.messages.items():
            file, name = nodeid.split("::")
            if got := re.match(r"assert (\d+) ==", message):
                text = (self.project.root / file).read_text()
                self.project.write({file: re.sub(rf"== \S+(?=  # {name}\n)", f"== {got[1]}", text)})

    def edit(self):
        """Make one random edit, and return what it was."""
        files, pick = self._files(), self.random.choice
        kind = pick(("number",) * 5 + tuple(self.EDITS))
        if kind == "revert":
            self.project.write(pick(self._history))
            return kind
        if kind == "environment":
            self.project.env["LEVEL"] = str(self._number())
            return kind
        pattern, replace = self.EDITS[kind]
        sites = [(name, m) for name, text in files.items() for m in re.finditer(pattern, text)]
        if not sites:
            return "nothing"
        name, site = pick(sites)
        text = files[name]
        self.project.write({name: text[: site.start()] + replace(self, site) + text[site.end() :]})
        self._history.append(files)
        return f"{kind} at {name}:{text.count(chr(10), 0, site.start()) + 1}"

    EDITS = {
        "number": (r"(?<!== )(?<!== -)\b\d{3}\b", lambda self, _: str(self._number())),
        "comment": (r"(?m)^(?=def |class )(?<!\)\n)", lambda self, _: "# note\n\n"),
        "statement": (r"(?m)^( +)(?=return)", lambda self, m: f"{m[1]}id(0)\n{m[1]}"),
        "branch": (r"if x % 2", lambda self, _: "if not x % 2"),
        "override": (r"pass  # override", lambda self, _: "def get(self, x):\n        return x"),
        "shadow": (r"(?m)^import base\n", lambda self, m: m[0] + "def int(x):\n    return 1\n"),
        "helper": (r"(?m)^import base\n", lambda self, m: m[0] + "def _idle():\n    pass\n"),
        "new test": (r"(?m)^(?=def test_)", lambda self, _: self._test()),
        "delete test": (r"(?m)^def test_.*\n(    .*\n)+", lambda self, _: ""),
        "pollute": (
            r"(?m)^def test_.*\n",
            lambda self, m: m[0] + self.random.choice(PRELUDES[-2:]).format(n=self._number()),
        ),
        "clean": (r"(?m)^    (base.OPTIONS|os.environ)\[.* = .*\n", lambda self, _: ""),
        "revert": None,
        "environment": None,
    }
