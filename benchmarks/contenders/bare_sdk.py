"""The floor: a loop on the SDK's `post`, with no validation, limits, events or record."""

import gc
import json
import sys

from weather import TOOLS

from benchmarks.contenders.clients import async_client, sync_client
from benchmarks.contenders.driver import drive
from benchmarks.work import INSTRUCTIONS

_PATHS = {"messages": "/v1/messages", "chat": "/chat/completions", "responses": "/responses"}
_SCHEMA = {
    "type": "object",
    "properties": {"city": {"type": "string"}, "days": {"type": "array", "items": {"type": "integer"}}},
    "required": ["city", "days"],
}


def _opening(work):
    """A request up to the place where the conversation goes, encoded once."""
    tools = [{"name": tool.__name__, "description": tool.__doc__} for tool in TOOLS]
    body = {"model": work.model, "stream": work.api == "stream"}
    if work.wire == "messages":
        body |= {"tools": [tool | {"input_schema": _SCHEMA} for tool in tools], "max_tokens": 16_000}
        body |= {"system": INSTRUCTIONS, "messages": []}
    elif work.wire == "responses":
        body |= {"tools": [tool | {"type": "function", "parameters": _SCHEMA} for tool in tools]}
        body |= {"instructions": INSTRUCTIONS, "input": []}
    else:
        body |= {"tools": [{"type": "function", "function": t | {"parameters": _SCHEMA}} for t in tools]}
        body |= {"messages": [{"role": "system", "content": INSTRUCTIONS}]}
    return json.dumps(body).removesuffix("]}").encode() + b"," * (work.wire == "chat")


def _read(wire, reply):
    """A reply's text; or the call's arguments, and a function from its result to the messages to add."""
    if wire == "messages":
        block = reply["content"][0]
        result = {"type": "tool_result", "tool_use_id": block.get("id")}
        turn = {"role": "assistant", "content": [block]}
        return block.get("text") or (
            block["input"],
            lambda text: [turn, {"role": "user", "content": [result | {"content": text}]}],
        )
    if wire == "responses":
        turn = reply["output"][0]
        if turn["type"] == "message":
            return turn["content"][0]["text"]
        result = {"type": "function_call_output", "call_id": turn["call_id"]}
        return json.loads(turn["arguments"]), lambda text: [turn, result | {"output": text}]
    turn = reply["choices"][0]["message"]
    if turn["content"]:
        return turn["content"]
    call = turn["tool_calls"][0]
    result = {"role": "tool", "tool_call_id": call["id"]}
    return json.loads(call["function"]["arguments"]), lambda text: [turn, result | {"content": text}]


def _delta(wire, event):
    if wire == "chat":
        return event["choices"] and event["choices"][0]["delta"].get("content")
    return event.get("delta", {}).get("text") if wire == "messages" else event.get("delta")


def _import_cheaply(work, base_url):
    gc.disable()
    if hasattr(sys, "set_lazy_imports"):
        sys.set_lazy_imports_filter(lambda importer, *_: importer.split(".")[0] in ("anthropic", "openai"))
        sys.set_lazy_imports("all")
    client = (sync_client if work.api == "run" else async_client)(work, base_url)
    gc.freeze()
    gc.enable()
    return client


def build(work, base_url):
    client = _import_cheaply(work, base_url)
    from httpx2 import Response

    opening, history = _opening(work), work.earlier_messages()

    def encode(messages):
        return json.dumps(messages)[1:-1].encode()

    def begin(text):
        return opening + encode([*history, {"role": "user", "content": text}])

    def post(body, **options):
        return client.post(_PATHS[work.wire], cast_to=Response, content=body + b"]}", **options)

    def run(text):
        body = begin(text)
        while not isinstance(step := _read(work.wire, post(body).json()), str):
            arguments, messages = step
            body += b"," + encode(messages(TOOLS[0](**arguments)))
        return step

    async def arun(text):
        body = begin(text)
        while not isinstance(step := _read(work.wire, (await post(body)).json()), str):
            arguments, messages = step
            result = TOOLS[0](**arguments)
            body += b"," + encode(messages(result if work.plain_tools else await result))
        return step

    async def stream(text):
        async for line in (await post(begin(text), stream=True)).aiter_lines():
            if line.startswith("data: {") and (piece := _delta(work.wire, json.loads(line[6:]))):
                yield piece

    return {"run": run, "arun": arun, "stream": stream}


if __name__ == "__main__":
    drive(build)
