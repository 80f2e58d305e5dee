import ast
import inspect
import textwrap

import pytest
from hypothesis import given, settings, strategies

from pytest_aqe import bits
from pytest_aqe.source.diff import Diff
from pytest_aqe.source.parse import outline_of

SAMPLES = [inspect.getsource(module) for module in (textwrap, ast, bits)]
seeded = settings(derandomize=True, database=None, deadline=None, max_examples=40)


def diff(old, new):
    return Diff(outline_of(old.encode()), outline_of(new.encode()))


@pytest.mark.parametrize("source", SAMPLES, ids=["textwrap", "ast", "bits"])
def test_layout_is_no_edit(source):
    assert diff(source, ast.unparse(ast.parse(source))).edits == []
    assert diff(source, "\ufeff" + source.replace("\n", "\r\n")).edits == []


@seeded
@given(strategies.data())
def test_any_changed_constant_is_an_edit_that_reaches_its_line(data):
    source = ast.unparse(ast.parse(SAMPLES[0]))
    tree = ast.parse(source)
    numbers = [n for n in ast.walk(tree) if isinstance(n, ast.Constant) and type(n.value) is int]
    node = data.draw(strategies.sampled_from(numbers))
    node.value += 1
    assert any(each.reach >> node.lineno & 1 for each in diff(source, ast.unparse(tree)).edits)


@seeded
@given(strategies.dictionaries(strategies.integers(0, 300), strategies.integers(0, 300)))
def test_mover_renumbers_each_member(mapping):
    assert bits.unpack(bits.Mover(mapping.items())(bits.pack(mapping))) == sorted(
        {*mapping.values()}
    )


def test_lines_move_with_their_statements():
    old = "def f(x):\n    if x:\n        return 1\n    return 2\n"
    assert bits.unpack(diff(old, "# a\n\n" + old).move(bits.pack([2, 4]))) == [4, 6]


def test_splitting_a_one_line_branch_leaves_its_body_unsure():
    found = diff("def f(x):\n    if x: return 1\n", "def f(x):\n    if x:\n        return 1\n")
    assert (bits.unpack(found.move(1 << 2)), bits.unpack(found.move_unsure(1 << 2))) == ([2], [3])


def test_outline_holds_no_text_of_strings():
    outline = outline_of(b"PASSWORD = 'hunter2'\n")
    assert "hunter2" not in repr(outline.units) + outline.summary


@pytest.mark.parametrize("source", [b"def (", b"\x00", b"x = " + b"(" * 5000 + b")" * 5000])
def test_what_python_cannot_compile_has_no_outline(source):
    assert outline_of(source) is None
