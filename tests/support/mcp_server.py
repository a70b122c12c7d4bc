"""An MCP server for tests: `stdio` or `http FD`. It pages its tools, and some of them misbehave."""

import os
import subprocess
import sys
import time
from pathlib import Path

import anyio
import mcp_types as types
import uvicorn
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server

NAMES = ["files.read", "files_read", "echo", "fail", "die", "hang", "freeze", "env"]


async def list_tools(context, params):
    place = int(params.cursor) if params and params.cursor else 0
    schema = {"type": "object", "properties": {"text": {"type": "string"}}}
    tools = [
        types.Tool(name=name, description=name, input_schema=schema) for name in NAMES[place : place + 3]
    ]
    return types.ListToolsResult(tools=tools, next_cursor=str(place + 3) if place + 3 < len(NAMES) else None)


async def call_tool(context, params):
    text = (params.arguments or {}).get("text", "")
    if params.name == "die":
        print("out of cheese", file=sys.stderr, flush=True)
        os._exit(1)
    if params.name == "hang":
        await anyio.sleep(600)
    if params.name == "freeze":
        helper = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(600)"])
        Path("frozen").write_text(f"{os.getpid()} {helper.pid}")
        time.sleep(600)
    if params.name == "env":
        text = context.request.headers.get(text) if context.request else os.environ.get(text)
    content = [types.TextContent(type="text", text=f"{params.name}: {text}")]
    return types.CallToolResult(content=content, is_error=params.name == "fail")


async def on_stdio(server):
    with Path("started").open("a") as log:
        print(os.getpid(), file=log)
    async with stdio_server() as streams:
        await server.run(*streams, server.create_initialization_options())


if __name__ == "__main__":
    server = Server("test", on_list_tools=list_tools, on_call_tool=call_tool)
    if sys.argv[1] == "stdio":
        anyio.run(on_stdio, server)
    else:
        uvicorn.run(server.streamable_http_app(), fd=int(sys.argv[2]), log_level="error")
