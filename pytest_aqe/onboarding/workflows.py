"""The CI files. Those in ci/ are these, for a project of which nothing is known."""

import json
from collections.abc import Mapping
from importlib.resources import files
from string import Template

from pytest_aqe.onboarding.survey import Source, Survey


class _Template(Template):
    delimiter = "%"  # the files are full of dollars


def _filled(name: str, survey: Survey, source: Source) -> str:
    def inputs(indent: int, values: Mapping[str, tuple[str, str]]) -> str:
        given = {key: value for key, (value, default) in values.items() if value != default}
        return "".join(f"\n{' ' * indent}{key}: {json.dumps(each)}" for key, each in given.items())

    shared = {"python": (survey.python, "python"), "args": (survey.args, "")}
    folder = survey.folder, "."
    action = inputs(10, shared | {"working-directory": folder})
    text = files(__package__).joinpath("files", name).read_text(encoding="utf-8")
    return _Template(text).substitute(
        actions=f"{source.path}/actions",
        ref=source.ref,
        host=source.host,
        path=source.path,
        raw="https://raw.githubusercontent.com/" + source.path
        if source.host == "github.com"
        else f"https://{source.host}/{source.path}/-/raw",
        branch=json.dumps(survey.branch),
        version=survey.version,
        install="\n          ".join(survey.install),
        install_line=json.dumps(" && ".join(survey.install)),
        install_folder=inputs(8, {"working-directory": folder}),
        action_inputs=action,
        action_with="\n        with:" + action if action else "",
        template_inputs=inputs(6, shared | {"folder": folder}),
    )


def github(survey: Survey, source: Source) -> dict[str, str]:
    return {name: _filled(name, survey, source) for name in ("aqe.yml", "aqe-comment.yml")}


def gitlab(survey: Survey, source: Source) -> str:
    return _filled("gitlab.yml", survey, source)
