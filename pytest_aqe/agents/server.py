"""The MCP server. Each operation is a tool."""

import inspect
import secrets
import warnings
from collections import OrderedDict
from collections.abc import Iterator
from typing import Any

import anyio
from mcp import MCPError, types
from mcp.server import MCPServer
from mcp.server.auth.middleware.auth_context import get_access_token
from mcp.server.mcpserver import Context

from pytest_aqe import __version__
from pytest_aqe.agents import parameters
from pytest_aqe.agents.paging import Pages
from pytest_aqe.agents.runner import Outcome, Runner
from pytest_aqe.errors import AqeError, BadInput
from pytest_aqe.onboarding.agents import GUIDE
from pytest_aqe.operations.base import Project
from pytest_aqe.operations.registry import OPERATIONS, Operation

MORE = "qe_more"
TOOLS = {each.tool: each for each in OPERATIONS if each.access}
_AT_ONCE, _MOST_PAUSED, _REPLY_TOKENS = 4, 4, 2000


def _schema(operation: Operation) -> dict[str, Any]:
    schema = parameters.model(operation, True).model_json_schema()
    for each in (schema, *schema["properties"].values()):
        each.pop("title", None)
    return schema


def tools() -> Iterator[types.Tool]:
    for name, operation in TOOLS.items():
        yield types.Tool(
            name=name,
            description=" ".join((inspect.getdoc(operation.load()) or "").split()),
            input_schema=_schema(operation),
            annotations=types.ToolAnnotations(read_only_hint=operation.access == "read"),
        )
    yield types.Tool(
        name=MORE,
        description=(
            "Get the rest of a list or a text. A result's `more` maps cursors to how much is left."
        ),
        input_schema={
            "type": "object",
            "properties": {"cursor": {"type": "string"}},
            "required": ["cursor"],
        },
        annotations=types.ToolAnnotations(read_only_hint=True),
    )


def _reply(text: str, is_error: bool = False) -> types.CallToolResult:
    return types.CallToolResult(content=[types.TextContent(text=text)], is_error=is_error)


def _text_of(answer: Any) -> str | None:
    return getattr(getattr(answer, "content", None), "text", None)


class Server(MCPServer[Any]):
    def __init__(self, project: Project, **auth: Any) -> None:
        super().__init__(
            "pytest-aqe", instructions=GUIDE, version=__version__, log_level="WARNING", **auth
        )
        self._project, self._pages, self._needs_token = project, Pages(), bool(auth)
        self._idle = [Runner(project)]
        self._paused: OrderedDict[str, Runner] = OrderedDict()
        """Those that wait for the client's model."""
        # Two runs at once would clear each other's reports.
        self._limits = {"read": anyio.Semaphore(_AT_ONCE), "run": anyio.Semaphore(1)}

    def close(self) -> None:
        for each in (*self._idle, *self._paused.values()):
            each.close()

    def _may(self, name: str) -> bool:
        token = get_access_token()
        scope = TOOLS[name].access if name in TOOLS else "read"
        return not self._needs_token or bool(token and scope in token.scopes)

    async def list_tools(self) -> list[types.Tool]:
        return [each for each in tools() if self._may(each.name)]

    async def call_tool(
        self, name: str, arguments: dict[str, Any], context: Context[Any, Any] | None = None
    ) -> types.CallToolResult | types.InputRequiredResult:
        assert context is not None
        try:
            if not self._may(name):
                raise BadInput(f"{name} needs a token with the scope run")
            if name == MORE:
                return _reply(self._pages.next(str(arguments.get("cursor"))))
            if name not in TOOLS:
                raise BadInput(f"there is no tool {name}")
            given = parameters.checked(self._project, TOOLS[name], arguments)
        except AqeError as error:
            return _reply(str(error), is_error=True)
        async with self._limits[TOOLS[name].access]:
            runner = self._resumed(context) or self._started(TOOLS[name], given, context)
            try:
                outcome = await self._follow(runner, context)
            except BaseException:  # as when the call is cancelled
                runner.stop()
                with anyio.CancelScope(shield=True):
                    await anyio.to_thread.run_sync(runner.close)
                raise
        if not isinstance(outcome, Outcome):
            return outcome
        self._idle.append(runner)
        if outcome.data.keys() == {"error"}:
            return _reply(outcome.text[-3000:], is_error=True)
        status = {"ok": "ok", "bad": "bad", "error": "not measured"}[outcome.status]
        return _reply(self._pages.first({"verdict": status} | outcome.data))

    def _started(
        self, operation: Operation, given: dict[str, Any], context: Context[Any, Any]
    ) -> Runner:
        while self._idle and not self._idle[-1].is_alive:
            self._idle.pop().close()
        runner, able = (
            self._idle.pop() if self._idle else Runner(self._project),
            context.client_capabilities,
        )
        runner.begin(operation.location, given, may_ask=bool(able and able.sampling is not None))
        return runner

    def _resumed(self, context: Context[Any, Any]) -> Runner | None:
        if runner := self._paused.pop(context.request_state or "", None):
            runner.send(_text_of((context.input_responses or {}).get("model")))
        return runner

    async def _follow(
        self, runner: Runner, context: Context[Any, Any]
    ) -> Outcome | types.InputRequiredResult:
        steps = 0
        while True:
            kind, value = await anyio.to_thread.run_sync(runner.receive, abandon_on_cancel=True)
            if kind == "done":
                return Outcome(*value)
            if kind == "progress":
                await context.report_progress(steps := steps + 1, message=value)
                continue
            messages = [types.SamplingMessage(role="user", content=types.TextContent(text=value))]
            if not context.session.can_send_request:
                return self._pause(runner, messages)
            try:
                # Only clients of the protocol's older versions get here.
                warnings.filterwarnings("ignore", "The sampling capability is deprecated")
                answer = await context.session.create_message(
                    messages, max_tokens=_REPLY_TOKENS, related_request_id=context.request_id
                )
            except MCPError:
                answer = None
            runner.send(_text_of(answer))

    def _pause(
        self, runner: Runner, messages: list[types.SamplingMessage]
    ) -> types.InputRequiredResult:
        """Since 2026 the protocol has the client call again, with its model's answer."""
        self._paused[state := secrets.token_hex(16)] = runner
        if len(self._paused) > _MOST_PAUSED:
            self._paused.popitem(last=False)[1].close()
        asked = types.CreateMessageRequestParams(messages=messages, max_tokens=_REPLY_TOKENS)
        return types.InputRequiredResult(
            input_requests={"model": types.CreateMessageRequest(params=asked)}, request_state=state
        )
