"""The commands that run and list protocols."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

from pytest_aqe.errors import BadInput, needs_extra
from pytest_aqe.operations.base import Base, Project, Result, at_least
from pytest_aqe.phrases import printable

with needs_extra("agents"):
    from pytest_aqe.agents import protocol as protocols
    from pytest_aqe.agents.coordinator import Coordinator, Orchestrated


def orchestrate(
    project: Project,
    *,
    protocol: Annotated[str, "Its name. `aqe protocols` lists them."],
    base: Base = None,
    given: Annotated[Sequence[str], "NAME=VALUE, for another of its parameters."] = (),
    jobs: Annotated[int, "How many steps may run at once."] = 4,
) -> Orchestrated:
    """Run a protocol, which is a graph of operations, such as morning-sync or tdd-cycle."""
    at_least(1, jobs=jobs)
    if not all("=" in each for each in given):
        raise BadInput("--given must be NAME=VALUE")
    values = dict(each.split("=", 1) for each in given) | ({"base": base} if base else {})
    return Coordinator(
        project, protocol.lower(), protocols.named(project.root, protocol), values
    ).run(jobs)


@dataclass(frozen=True)
class Protocols(Result):
    protocols: dict[str, str]

    def text(self) -> str:
        return "\n".join(printable(f"{name:<24}{about}") for name, about in self.protocols.items())


def listing(project: Project) -> Protocols:
    """List the built-in protocols and the project's own, and check the latter."""
    return Protocols(
        {
            name: protocols.read(file, checks=file.parent != protocols.BUILT_IN).description
            for name, file in protocols.files(project.root).items()
        }
    )
