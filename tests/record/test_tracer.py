import sys
import threading
from contextlib import suppress

import pytest

from pytest_aqe import bits
from pytest_aqe.record.tracer import ArcTables, CannotTrace, start_tracer

SOURCE = """\
def helper(x):
    if x:
        return 1
    return 2
def steps():
    yield 1
    yield 2
def short(): return 1
key = lambda: 1
def fails(): raise StopIteration
def forever():
    while True: yield 1
endless = forever()
async def waits(): return 1
"""


@pytest.fixture(params=[False, True], ids=["lines", "branches"])
def traced(request):
    arcs = ArcTables() if request.param else None
    tracer = start_tracer(lambda name: name if name == "sample.py" else None, arcs)
    namespace = {}
    exec(compile(SOURCE, "sample.py", "exec"), namespace)
    tracer.drain()
    yield namespace, lambda: bits.unpack(tracer.drain()[0].get("sample.py", 0))
    tracer.stop()


def test_each_caller_of_a_helper_is_credited(traced):
    namespace, drain = traced
    for argument, lines in ((1, [2, 3]), (1, [2, 3]), (0, [2, 4])):
        namespace["helper"](argument)
        assert drain() == lines
    assert drain() == []


@pytest.mark.parametrize(
    ("call", "line"),
    [
        ("short()", 8),
        ("key()", 9),
        ("fails()", 10),
        ("next(endless)", 12),
        ("waits().send(None)", 14),
    ],
)
def test_each_caller_of_code_on_one_line_is_credited(traced, call, line):
    namespace, drain = traced
    for times in (1, 1, 50, 1):
        for _ in range(times):
            with suppress(StopIteration):
                eval(call, namespace)
        assert drain() == [line]


def test_other_threads_count(traced):
    namespace, drain = traced
    thread = threading.Thread(target=namespace["helper"], args=(0,))
    thread.start()
    thread.join()
    assert drain() == [2, 4]


def test_generator_resumed_later_counts_then(traced):
    namespace, drain = traced
    steps = namespace["steps"]()
    next(steps)
    assert drain() == [6]
    next(steps)
    assert 7 in drain()


def test_refuses_to_start_if_the_self_check_fails(monkeypatch):
    name = "monitor.Monitor" if sys.version_info >= (3, 12) else "settrace.SetTrace"
    monkeypatch.setattr(f"pytest_aqe.record.{name}.drain", lambda self: ({}, {}))
    with pytest.raises(CannotTrace, match="self-check"):
        start_tracer(lambda name: None, None)
