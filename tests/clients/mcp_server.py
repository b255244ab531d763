"""A server on the official SDK: over stdio, or over HTTP on the port that is its argument."""

import os
import sys

from mcp.server import MCPServer

server = MCPServer("pond")


@server.tool()
def count_frogs(ponds: int) -> str:
    """Count the frogs."""
    return f"{ponds * 3} frogs"


@server.tool()
def die() -> str:
    """End the server."""
    os._exit(1)


if len(sys.argv) > 1:
    server.run("streamable-http", host="127.0.0.1", port=int(sys.argv[1]))
else:
    server.run()
