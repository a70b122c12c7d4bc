"""Each rule refuses its fault, and the nearest correct request passes."""

import json

import httpx2
import pytest

from tests.support import WIRES, Loopback, Turn
from tests.support.request import ENDPOINTS

USER = {"role": "user", "content": "hi"}
OLD = {"anthropic-version": "2023-06-01"}
MARKED = {"type": "text", "text": "x", "cache_control": {"type": "ephemeral"}}
PNG = "data:image/png;base64,AAAA"


def say(role, *content):
    return {"role": role, "content": list(content)}


def closed(schema, required=("a",)):
    return {
        "type": "object",
        "properties": {"a": schema},
        "required": required,
        "additionalProperties": False,
    }


def calls(wire, *ids, arguments="{}"):
    if wire == "messages":
        return [say("assistant", *({"type": "tool_use", "id": i, "name": "f", "input": {}} for i in ids))]
    function = {"name": "f", "arguments": arguments}
    if wire == "responses":
        return [{"type": "function_call", "call_id": i} | function for i in ids]
    return [
        {
            "role": "assistant",
            "tool_calls": [{"id": i, "type": "function", "function": function} for i in ids],
        }
    ]


def results(wire, *ids):
    if wire == "messages":
        return [say("user", *({"type": "tool_result", "tool_use_id": i, "content": "ok"} for i in ids))]
    if wire == "responses":
        return [{"type": "function_call_output", "call_id": i, "output": "ok"} for i in ids]
    return [{"role": "tool", "tool_call_id": i, "content": "ok"} for i in ids]


def tool(wire, name="f", schema=None):
    schema = schema or {"type": "object"}
    flat = {"name": name, "parameters": schema}
    shapes = {"chat": {"type": "function", "function": flat}, "responses": {"type": "function"} | flat}
    return {"tools": [shapes.get(wire, {"name": name, "input_schema": schema})]}


def output(wire, schema):
    if wire == "messages":
        return {"output_config": {"format": {"type": "json_schema", "schema": schema}}}
    return {"text": {"format": {"type": "json_schema", "name": "o", "strict": True, "schema": schema}}}


def shared_cases(wire):
    yield {"history": [*calls(wire, "a", "b"), *results(wire, "b", "a")]}, None
    yield {"history": [*calls(wire, "a", "b"), *results(wire, "a")]}, "without a result"
    yield {"history": [*calls(wire, "a"), USER, *results(wire, "a")]}, "without"
    yield {"history": results(wire, "a")}, "no unanswered call"
    yield {"history": [*calls(wire, "a"), *results(wire, "a", "a")]}, "no unanswered call"
    yield {"history": [*calls(wire, "a", "a"), *results(wire, "a", "a")]}, "duplicate"
    yield {"history": [*calls(wire, ""), *results(wire, "")]}, "must match"
    yield {"history": [{"role": "assistant", "content": ""}, USER]}, "must not be empty"
    yield {"history": [USER | {"provider_data": {}}]}, "unknown field"
    yield {"history": [{"role": "user", "content": "\ud83d"}]}, "not valid JSON"
    yield {"history": [{"content": "hi"}]}, "role"
    yield {"metadata": {"a": float("nan")}}, "not valid JSON"
    yield {"top_z": 1}, "top_z: unknown field"
    yield {"top_z": 1, "temperature": 1.5, "model": "local-model"}, None
    yield tool(wire, "files.read") | {"model": "local-model"}, "must match"
    if wire != "messages":
        yield {"history": [*calls(wire, "a", arguments='{"a'), *results(wire, "a")]}, "JSON object"
        yield {"temperature": 0}, "while it reasons"
        yield {"temperature": 0, "model": "gpt-5.4"}, None


CASES = {
    "messages": [
        ({"max_tokens": None}, "max_tokens: field required"),
        ({"temperature": 1}, "removed in API version"),
        ({"temperature": 0, "headers": OLD}, None),
        ({"temperature": 1.5, "headers": OLD}, "from 0 to 1"),
        ({"temperature": 0, "headers": OLD, "model": "claude-opus-4-7"}, "not supported by this model"),
        ({"history": [say("user", {"type": "text", "text": " "})]}, "must not be empty"),
        ({"history": [{"role": "assistant", "content": "So"}]}, None),
        ({"history": [{"role": "assistant", "content": "So"}], "model": "claude-opus-4-6"}, "prefill"),
        ({"history": [*calls("messages", "a.1"), *results("messages", "a.1")]}, "must match"),
        ({"history": [*calls("messages", "a"), *results("messages", "a")] * 2}, "duplicate"),
        ({"history": [say("user", {"type": "image_url", "image_url": {"url": PNG}})]}, "must be one of"),
        ({"system": [MARKED] * 4}, None),
        ({"system": [MARKED] * 4, "cache_control": {"type": "ephemeral"}}, "at most 4"),
        (tool("messages", schema={"type": "object", "anyOf": [{}]}), "at the root"),
        (output("messages", closed({"type": "integer"}, required=[])), None),
        (output("messages", closed({"type": "integer", "minimum": 0})), "minimum is not supported"),
        (output("messages", closed({"type": "object"})), "additionalProperties"),
        (output("messages", closed({"$ref": "#"})), "recursive"),
    ],
    "chat": [
        ({"max_tokens": 99}, "max_completion_tokens"),
        ({"max_tokens": 99, "model": "local-model"}, None),
        (tool("chat"), "/v1/responses"),
        (tool("chat") | {"reasoning_effort": "none", "temperature": 2}, None),
        ({"reasoning_effort": "none", "model": "gpt-6-astra"}, "'none' is not supported"),
        ({"stream_options": {"include_usage": True}}, "only allowed with stream"),
        ({"history": [say("user", {"type": "image_url", "image_url": {"url": PNG}})]}, None),
        ({"history": [say("user", {"type": "image_url", "image_url": PNG})]}, "must be an object"),
    ],
    "responses": [
        ({"max_tokens": 99}, "unknown field"),
        ({"temperature": 0, "reasoning": {"effort": "none"}}, None),
        ({"history": [say("user", {"type": "input_image", "image_url": PNG})]}, None),
        ({"history": [say("user", {"type": "text", "text": "x"})]}, "input_text"),
        ({"history": [say("assistant", {"type": "input_text", "text": "x"})]}, "output_text"),
        (output("responses", closed({"$ref": "#"})), None),
        (output("responses", closed({"type": "integer"}, required=[])), "every property"),
        (output("responses", closed({"oneOf": [{"type": "null"}]})), "oneOf is not supported"),
    ],
}


@pytest.fixture(scope="module")
def client():
    with httpx2.Client(
        headers={"content-type": "application/json", "anthropic-version": "2026-10-21"}
    ) as client:
        yield client


def post(client, provider, wire, history=(), headers=None, **settings):
    body = {"model": "claude-haiku-4-5", "max_tokens": 99} if wire == "messages" else {"model": "gpt-6-luna"}
    body |= {"input" if wire == "responses" else "messages": [USER, *history]} | settings
    return client.post(f"{provider.url}/v1{ENDPOINTS[wire]}", content=json.dumps(body), headers=headers)


@pytest.mark.parametrize(
    ("wire", "changes", "refusal"),
    [(wire, *case) for wire in WIRES for case in [*shared_cases(wire), *CASES[wire]]],
)
def test_rule(client, wire, changes, refusal):
    with Loopback() as provider:
        provider.script("fine")
        response = post(client, provider, wire, **changes)
    if refusal is None:
        assert (response.status_code, provider.refusals) == (200, [])
    else:
        assert (response.status_code, [response.json()["error"]["message"]]) == (400, provider.refusals)
        assert refusal in provider.refusals[0]


def test_a_reasoning_item_needs_its_following_item(client):
    with Loopback() as provider:
        provider.script(Turn("Yes.", thinking="hm"), "fine")
        items = post(client, provider, "responses").json()["output"]
        assert "following item" in post(client, provider, "responses", [items[0], USER]).text
        assert post(client, provider, "responses", [*items, USER]).status_code == 200


def test_new_claude_models_sign_the_conversation_before_their_thinking(client):
    with Loopback() as provider:
        provider.script(Turn("Yes.", thinking="hm"), "fine")

        def ask(history, system):
            return post(client, provider, "messages", history, model="claude-opus-5-6", system=system)

        history = [say("assistant", *ask([], "x").json()["content"]), USER]
        assert "has changed" in ask(history, "y").text
        assert ask(history, [MARKED]).status_code == 200
