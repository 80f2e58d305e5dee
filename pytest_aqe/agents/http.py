"""The MCP server over HTTP, as an OAuth 2.1 resource server with a limit on its rate."""

import os
import secrets
import socket
import time
from collections.abc import Callable
from contextlib import closing
from typing import Any
from urllib.parse import urlsplit

import anyio
import jwt
import uvicorn
from mcp.server.auth.provider import AccessToken
from mcp.server.auth.settings import AuthSettings
from mcp.server.transport_security import TransportSecuritySettings
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from pytest_aqe.agents.runner import TOKEN_VARIABLES
from pytest_aqe.agents.server import Server
from pytest_aqe.errors import AqeError, BadInput
from pytest_aqe.operations.base import Project
from pytest_aqe.store.database import make_folder
from pytest_aqe.web.hosts import LOOPBACK

RATE, BURST, _SHORTEST_TOKEN, _MAX_BYTES = 100, 200, 16, 1_000_000


class Limited:
    def __init__(self, app: ASGIApp, clock: Callable[[], float] = time.monotonic) -> None:
        self._app, self._clock = app, clock
        self._left, self._when = float(BURST), clock()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http":
            before, self._when = self._when, self._clock()
            self._left = min(self._left + RATE * (self._when - before), BURST)
            if self._left < 1:
                refusal = PlainTextResponse(
                    f"at most {RATE} requests a second", 429, {"Retry-After": "1"}
                )
                return await refusal(scope, receive, send)
            self._left -= 1
        return await self._app(scope, receive, send)


class _Verifier:
    def __init__(self, tokens: dict[str, list[str]], resource: str, issuer: str, jwks: str) -> None:
        self._tokens, self._resource, self._issuer = tokens, resource, issuer
        self._keys = jwt.PyJWKClient(jwks) if jwks else None

    async def verify_token(self, token: str) -> AccessToken | None:
        for own, scopes in self._tokens.items():
            if secrets.compare_digest(own.encode(), token.encode(errors="replace")):
                return AccessToken(
                    token=token, client_id=scopes[-1], scopes=scopes, resource=self._resource
                )
        return await anyio.to_thread.run_sync(self._signed, token)

    def _signed(self, token: str) -> AccessToken | None:
        if not self._keys:
            return None
        try:
            key = self._keys.get_signing_key_from_jwt(token)
            claims = jwt.decode(
                token, key, ["RS256", "ES256", "PS256", "EdDSA"], {"require": ["exp", "sub"]},
                audience=self._resource, issuer=self._issuer,
            )  # fmt: skip
        except jwt.PyJWTError:
            return None
        scopes = str(claims.get("scope", "")).split()
        scopes += ["read"] * ("run" in scopes)
        return AccessToken(
            token=token, client_id=claims["sub"], scopes=scopes, resource=self._resource
        )


def _tokens(project: Project, needs_one: bool) -> dict[str, list[str]]:
    found = {
        own: scopes for name, scopes in TOKEN_VARIABLES.items() if (own := os.environ.get(name))
    }
    if any(len(each) < _SHORTEST_TOKEN for each in found):
        raise BadInput(f"a token must have at least {_SHORTEST_TOKEN} characters")
    if found or not needs_one:
        return found
    make_folder(project.state)
    (file := project.state / "mcp-token").unlink(missing_ok=True)
    with open(
        file, "x", encoding="ascii", opener=lambda path, flags: os.open(path, flags, 0o600)
    ) as opened:
        opened.write(token := secrets.token_urlsafe(32))
    project.progress(f"the bearer token is in {file}")
    return {token: ["read", "run"]}


def serve(project: Project, host: str, port: int, url: str, issuer: str, jwks: str) -> None:
    if bool(issuer) != bool(jwks):
        raise BadInput("give both --issuer and --jwks, or neither")
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
        )
    except (OSError, OverflowError) as error:
        raise AqeError(f"cannot listen on {host}:{port}: {error}") from error
    # Each connection inherits it. Else every answer waits 40 ms for an acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    origin = f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"
    own: dict[str, Any] = {
        "issuer_url": issuer or origin,
        "resource_server_url": (url := url or f"{origin}/mcp"),
    }
    auth = AuthSettings(
        **own,
        required_scopes=["read"],
        scopes_supported=["read", "run"],
        validate_token_resource=True,
    )
    verifier = _Verifier(_tokens(project, not issuer), url, issuer, jwks)
    with listener, closing(Server(project, auth=auth, token_verifier=verifier)) as server:
        # A proxy may pass on the host that its client named.
        names = [urlsplit(url).netloc, urlsplit(origin).netloc, "localhost:*", "127.0.0.1:*"]
        security = TransportSecuritySettings(
            enable_dns_rebinding_protection=host in LOOPBACK,
            allowed_hosts=names,
            allowed_origins=[
                f"{scheme}://{each}" for each in names for scheme in ("http", "https")
            ],
        )
        app = Limited(
            server.streamable_http_app(
                transport_security=security, max_request_body_size=_MAX_BYTES
            )
        )
        project.progress(f"listening on {origin}/mcp")
        uvicorn.Server(uvicorn.Config(app, log_level="warning", timeout_graceful_shutdown=1)).run(
            [listener]
        )
