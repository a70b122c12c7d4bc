"""The loopback provider, as the official SDKs see it."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor

import anthropic
import httpx2
import openai
import pytest

from tests.support import WIRES, Call, Failure, Loopback, Raw, Turn, sse

SCHEMA = {"type": "object", "properties": {"a": {"type": "integer"}}}
USER = {"role": "user", "content": "hi"}
every_wire = pytest.mark.parametrize("wire", WIRES)


@pytest.fixture
def provider():
    with Loopback() as provider:
        yield provider


def connect(provider, wire, key="k"):
    sdk = anthropic.Anthropic if wire == "messages" else openai.OpenAI
    # Strict validation holds each reply to the SDK's own response types.
    return sdk(base_url=provider.base_url(wire), api_key=key, max_retries=0, _strict_response_validation=True)


def ask_messages(client, history, stream):
    options = {"model": "claude-haiku-4-5", "max_tokens": 99, "system": "Be brief.", "messages": history}
    options["tools"] = [{"name": "add", "input_schema": SCHEMA}]
    if stream:
        with client.messages.stream(**options) as events:
            reply = events.get_final_message()
    else:
        reply = client.messages.create(**options)
    calls = [block for block in reply.content if block.type == "tool_use"]
    history.append({"role": "assistant", "content": [b.model_dump(exclude_none=True) for b in reply.content]})
    results = [{"type": "tool_result", "tool_use_id": call.id, "content": "ok"} for call in calls]
    history.append({"role": "user", "content": results})
    text = "".join(block.text for block in reply.content if block.type == "text")
    cached = reply.usage.cache_read_input_tokens
    usage = (reply.usage.input_tokens + cached, reply.usage.output_tokens, cached)
    return text, [(call.name, call.input) for call in calls], usage, reply.stop_reason


def ask_chat(client, history, stream):
    options = {"model": "local-model", "messages": [{"role": "system", "content": "Be brief."}, *history]}
    options["tools"] = [{"type": "function", "function": {"name": "add", "parameters": SCHEMA}}]
    if stream:
        with client.chat.completions.stream(**options, stream_options={"include_usage": True}) as events:
            try:
                reply = events.get_final_completion()
            except (openai.LengthFinishReasonError, openai.ContentFilterFinishReasonError):
                reply = events.current_completion_snapshot
    else:
        reply = client.chat.completions.create(**options)
    message = reply.choices[0].message
    calls = message.tool_calls or []
    wanted = {"id": True, "type": True, "function": {"name", "arguments"}}
    history.append(message.model_dump(include={"role", "content", "reasoning_content"}))
    history[-1]["tool_calls"] = [call.model_dump(include=wanted) for call in calls]
    history += [{"role": "tool", "tool_call_id": call.id, "content": "ok"} for call in calls]
    usage = reply.usage
    usage = usage and (
        usage.prompt_tokens,
        usage.completion_tokens,
        usage.prompt_tokens_details.cached_tokens,
    )
    named = [(call.function.name, json.loads(call.function.arguments)) for call in calls]
    return message.content, named, usage, reply.choices[0].finish_reason


def ask_responses(client, history, stream):
    options = {"model": "gpt-6-luna", "instructions": "Be brief.", "input": history}
    options["tools"] = [{"type": "function", "name": "add", "parameters": SCHEMA, "strict": False}]
    if stream:
        with client.responses.stream(**options) as stream:
            events = list(stream)
        reply = events[-1].response
        assert "".join(e.delta for e in events if e.type == "response.output_text.delta") == reply.output_text
    else:
        reply = client.responses.create(**options)
    calls = [item for item in reply.output if item.type == "function_call"]
    history += [item.model_dump(exclude_none=True) for item in reply.output]
    history += [{"type": "function_call_output", "call_id": call.call_id, "output": "ok"} for call in calls]
    usage = (
        reply.usage.input_tokens,
        reply.usage.output_tokens,
        reply.usage.input_tokens_details.cached_tokens,
    )
    stop = reply.incomplete_details and reply.incomplete_details.reason
    return reply.output_text, [(call.name, json.loads(call.arguments)) for call in calls], usage, stop


ASK = {"messages": ask_messages, "chat": ask_chat, "responses": ask_responses}


@every_wire
@pytest.mark.parametrize("stream", [False, True])
def test_the_sdks_complete_a_tool_loop(provider, wire, stream):
    calls = [Call("add", {"a": 1}, id="first"), Call("add", '{"a": 2}')]
    provider.script(
        Turn("Let me see.", calls, thinking="Two sums.", input_tokens=30, cached_tokens=8),
        Turn("Drei, größer\nals zwei.", split=range(0, 4000, 7)),
    )
    history = [USER]
    with connect(provider, wire) as client:
        first, second = ASK[wire](client, history, stream), ASK[wire](client, history, stream)

    assert first[:3] == ("Let me see.", [("add", {"a": 1}), ("add", {"a": 2})], (30, 5, 8))
    assert second[:3] == ("Drei, größer\nals zwei.", [], (10, 5, 0))
    last = provider.requests[-1]
    assert (last.wire, last.system, last.user_texts) == (wire, "Be brief.", ["hi"])
    assert (last.tool_names, last.steps, last.headers["authorization"]) == (["add"], 1, "Bearer k")
    assert last.results[0] == ("first", "ok")
    assert len(dict(last.results)) == 2
    assert stream or provider.connections == 1


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    ("wire", "stops"),
    [
        ("messages", ["max_tokens", "refusal"]),
        ("chat", ["length", "content_filter"]),
        ("responses", ["max_output_tokens", "content_filter"]),
    ],
)
def test_stop_reasons(provider, wire, stops, stream):
    provider.script(Turn("Once", stop="length"), Turn("No", stop="refusal"))
    with connect(provider, wire) as client:
        assert [ASK[wire](client, [USER], stream)[3] for _ in stops] == stops


@every_wire
@pytest.mark.parametrize("tamper", ["change", "drop", "another server"])
def test_reasoning_must_come_back_as_issued(provider, wire, tamper):
    provider.script(Turn(calls=[Call("add")], thinking="secret"))
    history = [USER]
    with connect(provider, wire) as client:
        ASK[wire](client, history, False)
    if tamper == "change":
        history = json.loads(json.dumps(history).replace("secret", "public"))
    elif tamper == "drop":
        holder, key = {"messages": (history[1].get("content"), 0), "responses": (history, 1)}.get(
            wire, (history[1], "reasoning_content")
        )
        del holder[key]
    with Loopback() as other:
        target = other if tamper == "another server" else provider
        with connect(target, wire) as client, pytest.raises(Exception, match=r"400.*(thinking|reasoning)"):
            ASK[wire](client, history, False)
    assert len(target.refusals) == 1


@every_wire
def test_errors_arrive_as_the_sdks_own(wire):
    sdk = anthropic if wire == "messages" else openai
    with Loopback(key="k") as provider, connect(provider, wire) as client:
        provider.script(
            Failure(429, "slow down", headers={"retry-after": 3}), Raw({"id": "x" * 50}, drop=True)
        )
        with pytest.raises(sdk.AuthenticationError, match="provided: wrong"):
            ASK[wire](client.with_options(api_key="wrong"), [USER], False)
        with pytest.raises(sdk.RateLimitError, match="slow down") as caught:
            ASK[wire](client, [USER], False)
        assert caught.value.response.headers["retry-after"] == "3"
        with pytest.raises(sdk.APIConnectionError):
            ASK[wire](client, [USER], False)
        with pytest.raises(sdk.BadRequestError, match="no scripted answer"):
            ASK[wire](client, [USER], False)
    assert provider.refusals == []


def post(provider, *history):
    body = {"model": "m", "messages": [USER, *history]}
    return httpx2.post(f"{provider.url}/any/prefix/v1/chat/completions", json=body)


def test_raw_answers_go_as_they_are_and_their_reasoning_may_come_back(provider):
    provider.script(sse({"type": "a"}, ": hi\n\n", {"reasoning_content": "h"}, {"reasoning_content": "m"}))
    provider.script(Raw("<html>", 502))
    stream = post(provider)
    page = post(provider, {"role": "assistant", "content": "x", "reasoning_content": "hm"}, USER)
    assert stream.text.startswith('event: a\ndata: {"type": "a"}\n\n: hi\n\ndata: {"reasoning_content"')
    assert (page.status_code, page.headers["content-type"], page.text) == (502, "text/html", "<html>")


def test_requests_are_answered_together(provider):
    together = threading.Barrier(4, timeout=30)
    provider.respond = lambda request: str(together.wait())
    with ThreadPoolExecutor(4) as pool:
        replies = pool.map(lambda _: post(provider).json()["choices"][0]["message"]["content"], range(4))
    assert sorted(replies) == ["0", "1", "2", "3"]


def test_a_fault_in_respond_fails_the_test():
    with pytest.raises(ZeroDivisionError), Loopback() as provider:
        provider.respond = lambda request: 1 / 0
        post(provider)
