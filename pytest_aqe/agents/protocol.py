"""Reads and checks protocols, which are graphs of operations in YAML."""

from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter
from pathlib import Path
from typing import Any, Literal

from apscheduler.triggers.combining import OrTrigger
from apscheduler.triggers.cron import CronTrigger
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from pytest_aqe import documents
from pytest_aqe.agents import parameters
from pytest_aqe.errors import BadInput, hint
from pytest_aqe.operations import events
from pytest_aqe.operations.base import seconds_in
from pytest_aqe.operations.registry import BY_COMMAND

FOLDER, BUILT_IN = "aqe-protocols", Path(__file__).with_name("protocols")
_MAX_BYTES, _MAX_STEPS = 100_000, 100
_DAYS = ("sun", "mon", "tue", "wed", "thu", "fri", "sat", "sun")


def _weekdays(field: str) -> Iterator[str]:
    for part in field.lower().replace("*", "0-6").split(","):
        span, _, step = part.partition("/")
        ends = [_DAYS.index(each) if each in _DAYS else int(each) for each in span.split("-")]
        yield from _DAYS[ends[0] : (ends[-1] or 7 * bool(ends[0])) + 1 : int(step or 1)]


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
        """The scheduler counts weekdays from Monday, and wants both kinds of day to match."""
        if len(fields := self.schedule.split()) != 5:
            raise BadInput("a schedule has five fields, as in cron")
        minute, hour, day, month, weekday = fields
        days = [(day, ",".join(_weekdays(weekday)))]
        if "*" not in (day[0], weekday[0]):
            days = [(day, "*"), ("*", days[0][1])]
        return OrTrigger(
            [CronTrigger.from_crontab(f"{minute} {hour} {a} {month} {b}") for a, b in days]
        )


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
    return BadInput(f"there is no {kind} {name!r}{hint(name, known)}")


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


def read(file: Path, checks: bool = True) -> Protocol:
    """Checking its steps takes importing their operations."""
    document = documents.parse(documents.content(file, _MAX_BYTES), file.name)
    try:
        protocol = Protocol.model_validate(document)
        if checks:
            _check(protocol)
    except CycleError as error:
        raise BadInput(
            f"{file.name}: its steps form a cycle: {' -> '.join(error.args[1])}"
        ) from error
    except ValidationError as error:
        raise parameters.refusal(file.name, error) from error
    except (BadInput, ValueError) as error:
        raise BadInput(f"{file.name}: {error}") from error
    return protocol


def files(root: Path) -> dict[str, Path]:
    """One of the project's own takes the place of a built-in one of its name."""
    folders = BUILT_IN, root / FOLDER
    found = (f for each in folders for f in sorted(each.glob("*")))
    return {each.stem.lower(): each for each in found if each.suffix.lower() in (".yml", ".yaml")}


def named(root: Path, name: str) -> Protocol:
    if name.lower() not in (known := files(root)):
        raise _unknown("protocol", name, known)
    return read(known[name.lower()])
