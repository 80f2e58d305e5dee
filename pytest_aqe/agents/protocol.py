"""Reads and checks protocols, which are graphs of operations in YAML."""

import re
from collections.abc import Iterator
from difflib import get_close_matches
from graphlib import CycleError, TopologicalSorter
from pathlib import Path
from typing import Any, Literal

from apscheduler.triggers.cron import CronTrigger
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from pytest_aqe import documents
from pytest_aqe.agents import parameters
from pytest_aqe.errors import BadInput
from pytest_aqe.operations import events
from pytest_aqe.operations.base import seconds_in
from pytest_aqe.operations.registry import BY_COMMAND

FOLDER = "aqe-protocols"
_MAX_BYTES, _MAX_STEPS = 100_000, 100
_DAYS = ("sun", "mon", "tue", "wed", "thu", "fri", "sat", "sun")


class _Strict(BaseModel):
    model_config = ConfigDict(extra="forbid")


class Step(_Strict):
    run: str
    given: dict[str, Any] = Field({}, alias="with")
    depends_on: list[str] = []
    when: Literal["finished", "ok", "bad", "always"] = "finished"
    timeout: str | int = "30m"
    retries: int = Field(0, ge=0, le=10)
    title: str = ""

    def references(self) -> Iterator[str]:
        values = (e for v in self.given.values() for e in (v if isinstance(v, list) else [v]))
        return (e[1:].partition(".")[0] for e in values if isinstance(e, str) and e[:1] == "$")


class Triggers(_Strict):
    events: list[str] = []
    schedule: str = ""

    def cron(self) -> Any:
        """The scheduler counts weekdays from Monday, and cron from Sunday."""
        *rest, days = self.schedule.split()
        named = re.sub(r"(?<![/\d])[0-7]\b", lambda found: _DAYS[int(found[0])], days)
        return CronTrigger.from_crontab(" ".join((*rest, re.sub(r"\bsun-", "sun,mon-", named))))


class Protocol(_Strict):
    description: str = ""
    parameters: dict[str, Any] = {}
    """With their defaults."""
    triggers: Triggers = Triggers()
    steps: dict[str, Step] = Field(min_length=1, max_length=_MAX_STEPS)

    def sorter(self) -> "TopologicalSorter[str]":
        found = TopologicalSorter({name: step.depends_on for name, step in self.steps.items()})
        found.prepare()
        return found


def _unknown(kind: str, name: str, known: Any) -> BadInput:
    near = get_close_matches(name, list(known), n=1)
    return BadInput(
        f"there is no {kind} {name!r}" + (f": did you mean {near[0]!r}?" if near else "")
    )


def _check(protocol: Protocol) -> None:
    for name, step in protocol.steps.items():
        operation = BY_COMMAND.get(step.run)
        if not operation or operation.function.startswith("agents"):
            raise _unknown(f"operation, for the step {name},", step.run, BY_COMMAND)
        for kind, names, known in (
            ("step", step.depends_on, protocol.steps),
            (
                f"argument of {step.run}",
                step.given,
                parameters.model(operation, False).model_fields,
            ),
            (
                f"parameter or dependency of {name}",
                step.references(),
                {*protocol.parameters, *step.depends_on},
            ),
        ):
            if missing := next((each for each in names if each not in known), None):
                raise _unknown(kind, missing, known)
        seconds_in(timeout=str(step.timeout))
    if missing := next((e for e in protocol.triggers.events if e not in events.NAMES), None):
        raise _unknown("event", missing, events.NAMES)
    if protocol.triggers.schedule:
        protocol.triggers.cron()
    protocol.sorter()


def read(file: Path) -> Protocol:
    document = documents.parse(documents.content(file, _MAX_BYTES), file.name)
    try:
        _check(protocol := Protocol.model_validate(document))
    except CycleError as error:
        raise BadInput(
            f"{file.name}: its steps form a cycle: {' -> '.join(error.args[1])}"
        ) from error
    except ValidationError as error:
        said = (f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors()[:3])
        raise BadInput(f"{file.name}: {'; '.join(said)}") from error
    except (BadInput, ValueError) as error:
        raise BadInput(f"{file.name}: {error}") from error
    return protocol


def files(root: Path) -> dict[str, Path]:
    """One of the project's own takes the place of a built-in one of its name."""
    folders = Path(__file__).with_name("protocols"), root / FOLDER
    found = (f for each in folders for f in sorted(each.glob("*")))
    return {each.stem.lower(): each for each in found if each.suffix.lower() in (".yml", ".yaml")}


def named(root: Path, name: str) -> Protocol:
    if name.lower() not in (known := files(root)):
        raise _unknown("protocol", name, known)
    return read(known[name.lower()])
