"""The command that starts the MCP server."""

from contextlib import closing
from dataclasses import dataclass, replace
from typing import Annotated

from pytest_aqe import settings
from pytest_aqe.errors import needs_extra
from pytest_aqe.operations.base import Project, Result


@dataclass(frozen=True)
class Ended(Result):
    def text(self) -> str:
        return ""


def mcp(
    project: Project,
    *,
    http: Annotated[bool, "Serve Streamable HTTP in place of stdio."] = False,
    host: Annotated[str, "The address to listen on."] = "127.0.0.1",
    port: Annotated[int, "The port. With 0, any free one."] = 8765,
    url: Annotated[str, "The URL that clients use, if it is another."] = "",
    issuer: Annotated[str, "The OAuth server whose tokens to accept."] = "",
    jwks: Annotated[str, "The URL of its keys."] = "",
) -> Ended:
    """Serve the operations to a coding agent, by the Model Context Protocol."""
    with needs_extra("agents"):
        from pytest_aqe.agents.http import serve
        from pytest_aqe.agents.server import Server

    # Read once, so that an agent cannot widen it by editing the file.
    project = replace(project, start=project.root, hosts=settings.read(project.root).allow_hosts)
    if http:
        serve(project, host, port, url, issuer, jwks)
    else:
        with closing(Server(project)) as server:
            server.run()
    return Ended()
