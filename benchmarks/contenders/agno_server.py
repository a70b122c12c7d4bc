"""Agno's agent behind the least of a Chat Completions endpoint, on the server libraries that we use."""

import json
import socket
import sys

import uvicorn
from starlette.applications import Starlette
from starlette.responses import JSONResponse, StreamingResponse
from starlette.routing import Route

from benchmarks.contenders.agno import build
from benchmarks.work import Work

_HEAD = {"id": "chatcmpl-1", "created": 0, "model": "agent"}


def _chunk(delta, finish_reason=None):
    choice = {"index": 0, "delta": delta, "finish_reason": finish_reason}
    return f"data: {json.dumps({**_HEAD, 'object': 'chat.completion.chunk', 'choices': [choice]})}\n\n"


def application(agent):
    async def events(text):
        async for piece in agent["stream"](text):
            yield _chunk({"content": piece})
        yield f"{_chunk({}, 'stop')}data: [DONE]\n\n"

    async def completions(request):
        body = await request.json()
        text = body["messages"][-1]["content"]
        if body.get("stream"):
            return StreamingResponse(events(text), media_type="text/event-stream")
        message = {"role": "assistant", "content": await agent["arun"](text)}
        choice = {"index": 0, "message": message, "finish_reason": "stop"}
        return JSONResponse({**_HEAD, "object": "chat.completion", "choices": [choice]})

    return Starlette(routes=[Route("/v1/chat/completions", completions, methods=["POST"])])


if __name__ == "__main__":
    work = Work(*json.loads(sys.argv[2]))
    app = application(build(work, work.base_url(sys.argv[1])))
    listener = socket.create_server(("127.0.0.1", 0), backlog=4096)
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    print(f"Serving agent at http://127.0.0.1:{listener.getsockname()[1]}/v1", file=sys.stderr)
    config = uvicorn.Config(app, log_level="warning", backlog=4096, timeout_keep_alive=75)
    uvicorn.Server(config).run([listener])
