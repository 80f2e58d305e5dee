"""A pytest plugin that notes what each test is linked to."""

import json
import os
import sys
from pathlib import Path

import pytest

from pytest_aqe.checks.requirements.reading import LINKS
from pytest_aqe.masking import Masker


def pytest_collection_finish(session: pytest.Session) -> None:
    mask, found = Masker(os.environ), []
    for item in session.items:
        ids = [str(each) for mark in item.iter_markers("requirement") for each in mark.args]
        scenario = _scenario(getattr(item, "obj", None))
        if ids or scenario:
            found.append((mask.test_id(item.nodeid), (item.location[1] or 0) + 1, ids, scenario))
    Path(os.environ[LINKS]).write_text(json.dumps(found), encoding="utf-8")


def _scenario(function: object) -> tuple[str, str] | None:
    """pytest-bdd has kept it in a registry since its release 8.1."""
    registry = getattr(
        sys.modules.get("pytest_bdd.scenario"), "scenario_wrapper_template_registry", {}
    )
    own = getattr(function, "__scenario__", None) or (
        registry.get(function) if callable(function) else None
    )
    return own and (os.path.realpath(own.feature.filename), own.name)
