"""A server on the official SDK. It speaks over stdio, or over HTTP on a free port, whose URL it then prints."""

import argparse
import os
import secrets
import socket
import sys
import time
from urllib.parse import urlencode

import anyio
import uvicorn
from mcp.server import MCPServer
from mcp.server.auth.provider import AccessToken, AuthorizationCode, AuthorizationParams, RefreshToken
from mcp.server.auth.settings import AuthSettings, ClientRegistrationOptions
from mcp.server.mcpserver import Context
from mcp.server.runner import _serve_modern_stream
from mcp.server.stdio import stdio_server
from mcp.shared.auth import OAuthClientInformationFull, OAuthToken
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send


class Authority:
    """An authorization server whose user always consents. A refresh token works once."""

    def __init__(self, redirect_uri: str | None) -> None:
        self.clients: dict[str, OAuthClientInformationFull] = {}
        self.codes: dict[str, AuthorizationCode] = {}
        self.access: dict[str, AccessToken] = {}
        self.refresh: dict[str, RefreshToken] = {}
        if redirect_uri:
            self.clients["fixed"] = OAuthClientInformationFull(
                client_id="fixed",
                client_secret="canary-client-secret",
                token_endpoint_auth_method="client_secret_basic",
                redirect_uris=[redirect_uri],
                scope="frogs toads",
            )

    async def get_client(self, client_id: str) -> OAuthClientInformationFull | None:
        return self.clients.get(client_id)

    async def register_client(self, client_info: OAuthClientInformationFull) -> None:
        self.clients[client_info.client_id] = client_info

    async def authorize(self, client: OAuthClientInformationFull, params: AuthorizationParams) -> str:
        code = secrets.token_hex(16)
        self.codes[code] = AuthorizationCode(
            code=code, client_id=client.client_id, expires_at=time.time() + 3600, **params.model_dump(exclude={"state"})
        )
        return f"{params.redirect_uri}?{urlencode({'code': code, 'state': params.state})}"

    async def load_authorization_code(self, _: OAuthClientInformationFull, code: str) -> AuthorizationCode | None:
        return self.codes.pop(code, None)

    async def load_refresh_token(self, _: OAuthClientInformationFull, token: str) -> RefreshToken | None:
        return self.refresh.pop(token, None)

    async def load_access_token(self, token: str) -> AccessToken | None:
        return self.access.get(token)

    async def issue(self, _: OAuthClientInformationFull, grant: AuthorizationCode | RefreshToken, *__) -> OAuthToken:
        access, refresh = (f"canary{secrets.token_hex(8)}" for _ in range(2))
        rights = {"client_id": grant.client_id, "scopes": grant.scopes, "resource": grant.resource}
        self.access[access] = AccessToken(token=access, **rights)
        self.refresh[refresh] = RefreshToken(token=refresh, **rights)
        return OAuthToken(access_token=access, refresh_token=refresh, expires_in=3600)

    exchange_authorization_code = exchange_refresh_token = issue


def pond(**options: object) -> MCPServer:
    server = MCPServer("pond", log_level="ERROR", **options)

    @server.tool()
    def count_frogs(ponds: int) -> str:
        """Count the frogs."""
        return f"{ponds * 3} frogs"

    @server.tool()
    def die() -> str:
        """End the server."""
        print("the pond has dried up", file=sys.stderr, flush=True)
        os._exit(1)

    @server.tool()
    def look(name: str, context: Context) -> str:
        """Give a variable, the folder, or the request's token."""
        if name == "token":
            return context.request_context.request.headers["authorization"]
        return os.getcwd() if name == "folder" else os.environ[name]

    return server


def protected_pond(origin: str, path: str, redirect_uri: str | None) -> MCPServer:
    authority = Authority(redirect_uri)
    settings = AuthSettings(
        issuer_url=origin,
        resource_server_url=origin + path,
        validate_token_resource=True,
        required_scopes=["frogs"],
        client_registration_options=ClientRegistrationOptions(enabled=not redirect_uri),
    )
    server = pond(auth_server_provider=authority, auth=settings)

    @server.custom_route("/forget/{kind}", methods=["POST"])
    async def forget(request: Request) -> Response:
        getattr(authority, request.path_params["kind"]).clear()
        return Response()

    return server


def without_handshake(app: ASGIApp) -> ASGIApp:
    async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
        is_old = scope["type"] == "http" and (b"mcp-protocol-version", b"2026-07-28") not in scope["headers"]
        await (JSONResponse({}, 400) if is_old else app)(scope, receive, send)

    return guarded


async def serve_stdio_without_handshake(server: MCPServer) -> None:
    async with stdio_server() as streams:
        await _serve_modern_stream(server._lowlevel_server, *streams, lifespan_state=None, raise_exceptions=False)


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("path", nargs="?", choices=["/mcp", "/sse"])
    parser.add_argument("--only-2026", action="store_true")
    parser.add_argument("--oauth", action="store_true")
    parser.add_argument("--redirect-uri", help="of the one client that is registered")
    options = parser.parse_args()
    if not options.path:
        return anyio.run(serve_stdio_without_handshake, pond()) if options.only_2026 else pond().run()
    listener = socket.create_server(("127.0.0.1", 0))
    origin = f"http://127.0.0.1:{listener.getsockname()[1]}"
    server = protected_pond(origin, options.path, options.redirect_uri) if options.oauth else pond()
    app = server.sse_app() if options.path == "/sse" else server.streamable_http_app()
    config = uvicorn.Config(without_handshake(app) if options.only_2026 else app, log_level="error")
    print(origin + options.path, flush=True)
    uvicorn.Server(config).run([listener])


main()
