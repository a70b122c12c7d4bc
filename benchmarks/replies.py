"""A reply on each wire, whole and as events: a call of `get_weather` with these arguments, or this text."""

import json

_CALL = "call_@STEP@"


def _message(text, arguments):
    call = {"type": "tool_use", "id": _CALL, "name": "get_weather", "input": arguments}
    return {
        "id": "msg_@STEP@",
        "type": "message",
        "role": "assistant",
        "content": [call if arguments else {"type": "text", "text": text}],
        "stop_reason": "tool_use" if arguments else "end_turn",
        "usage": {"input_tokens": 100, "output_tokens": 20},
    }


def _message_events(reply, pieces):
    block = reply["content"][0]
    deltas = [{"type": "text_delta", "text": piece} for piece in pieces]
    deltas = deltas or [{"type": "input_json_delta", "partial_json": json.dumps(block["input"])}]
    blank = {"text": ""} if pieces else {"input": {}}
    yield {"type": "message_start", "message": reply | {"content": [], "stop_reason": None}}
    yield {"type": "content_block_start", "index": 0, "content_block": block | blank}
    yield from ({"type": "content_block_delta", "index": 0, "delta": delta} for delta in deltas)
    yield {"type": "content_block_stop", "index": 0}
    yield {"type": "message_delta", "delta": {"stop_reason": reply["stop_reason"]}, "usage": reply["usage"]}
    yield {"type": "message_stop"}


def _completion(text, arguments):
    message = {"role": "assistant", "content": text or None}
    if arguments:
        function = {"name": "get_weather", "arguments": json.dumps(arguments)}
        message["tool_calls"] = [{"id": _CALL, "type": "function", "function": function}]
    return {
        "id": "chatcmpl-@STEP@",
        "object": "chat.completion",
        "created": 1,
        "choices": [{"index": 0, "message": message, "finish_reason": "tool_calls" if arguments else "stop"}],
        "usage": {"prompt_tokens": 100, "completion_tokens": 20, "total_tokens": 120},
    }


def _completion_events(reply, pieces):
    choice = reply["choices"][0]
    deltas = [{"role": "assistant"}, *({"content": piece} for piece in pieces)]
    deltas += [{"tool_calls": [call | {"index": 0}]} for call in choice["message"].get("tool_calls", ())]
    head = reply | {"object": "chat.completion.chunk", "usage": None}
    yield from (head | {"choices": [{"index": 0, "delta": d, "finish_reason": None}]} for d in deltas)
    yield head | {"choices": [{"index": 0, "delta": {}, "finish_reason": choice["finish_reason"]}]}
    yield head | {"choices": [], "usage": reply["usage"]}


def _response(text, arguments):
    if arguments:
        item = {"type": "function_call", "id": "fc_@STEP@", "call_id": _CALL, "name": "get_weather"}
        item["arguments"] = json.dumps(arguments)
    else:
        item = {"type": "message", "id": "msg_@STEP@", "role": "assistant"}
        item["content"] = [{"type": "output_text", "text": text, "annotations": []}]
    details = {
        "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
        "output_tokens_details": {"reasoning_tokens": 0},
    }
    return {
        "id": "resp_@STEP@",
        "object": "response",
        "created_at": 1,
        "status": "completed",
        "output": [item | {"status": "completed"}],
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "tools": [],
        "usage": {"input_tokens": 100, "output_tokens": 20, "total_tokens": 120} | details,
    }


def _response_events(reply, pieces):
    item = reply["output"][0]
    at = {"item_id": item["id"], "output_index": 0}
    if pieces:
        blank, part, at = {"content": []}, item["content"][0], at | {"content_index": 0}
        inner = [("content_part.added", at | {"part": part | {"text": ""}})]
        inner += [("output_text.delta", at | {"delta": piece, "logprobs": []}) for piece in pieces]
        inner += [("output_text.done", at | {"text": part["text"], "logprobs": []})]
        inner += [("content_part.done", at | {"part": part})]
    else:
        blank, inner = (
            {"arguments": ""},
            [("function_call_arguments.delta", at | {"delta": item["arguments"]})],
        )
    events = [
        ("created", {"response": reply | {"status": "in_progress", "output": [], "usage": None}}),
        ("output_item.added", {"output_index": 0, "item": item | blank | {"status": "in_progress"}}),
        *inner,
        ("output_item.done", {"output_index": 0, "item": item}),
        ("completed", {"response": reply}),
    ]
    return [{"type": f"response.{name}", "sequence_number": n} | e for n, (name, e) in enumerate(events)]


WIRES = {
    "messages": (_message, _message_events),
    "chat": (_completion, _completion_events),
    "responses": (_response, _response_events),
}
