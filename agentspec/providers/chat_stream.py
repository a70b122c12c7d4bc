"""Putting a Chat Completions stream back together, in all the ways that servers cut it up."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from agentspec.core.jsontext import Json, to_text

_TEXT_FIELDS = ("refusal", "reasoning", "reasoning_content")


def visible_text(content: Any) -> str:
    """Mistral sends a list of parts, with its reasoning among them."""
    if isinstance(content, list):
        return "".join(part["text"] for part in content if part.get("type") == "text")
    return content or ""


@dataclass(slots=True)
class _Call:
    fields: Json
    name: str = ""
    arguments: list[str] = field(default_factory=list)


class ChatStream:
    def __init__(self, on_text: Callable[[str], None]) -> None:
        self._on_text = on_text
        self._texts: dict[str, list[str]] = {"content": []}
        self._extras: Json = {}
        self._calls: list[_Call] = []
        self._by_index: dict[Any, _Call] = {}
        self._finish_reason: str | None = None
        self._usage: Json | None = None

    def feed(self, event: Json) -> None:
        self._usage = event.get("usage") or (event.get("x_groq") or {}).get("usage") or self._usage
        for choice in event.get("choices") or ():
            if choice.get("index"):
                continue
            self._finish_reason = choice.get("finish_reason") or self._finish_reason
            for key, value in (choice.get("delta") or {}).items():
                if value is not None:
                    self._add(key, value)

    def _add(self, key: str, value: Any) -> None:
        if key == "content":
            self._texts[key].append(text := visible_text(value))
            self._on_text(text)
        elif key == "tool_calls":
            for fragment in value:
                self._add_call(fragment)
        elif key == "function_call":
            if value.get("name") or value.get("arguments"):
                self._add_call({"function": value})
        elif key == "reasoning_details":
            for detail in value:
                _add_detail(self._extras.setdefault(key, []), detail)
        elif key in _TEXT_FIELDS:
            self._texts.setdefault(key, []).append(value)
        else:
            self._extras[key] = value

    def _add_call(self, fragment: Json) -> None:
        function, index = fragment.get("function") or {}, fragment.get("index")
        name, arguments = function.get("name"), function.get("arguments")
        call = self._continued_call(index, fragment.get("id"), name, arguments)
        if call is None:
            self._calls.append(call := _Call({}))
        self._by_index[index] = call
        call.fields |= {key: value for key, value in fragment.items() if value and key != "index"}
        if name and name != call.name:
            call.name += name
        if arguments:
            call.arguments.append(arguments if isinstance(arguments, str) else to_text(arguments))

    def _continued_call(
        self, index: Any, call_id: str | None, name: str | None, arguments: Any
    ) -> _Call | None:
        call = self._by_index.get(index)
        if call is None:
            is_continuation = self._calls and not name and not call_id
            return self._calls[-1] if is_continuation else None
        if call_id and call_id != call.fields.get("id", call_id):
            # Parallel calls that all say index 0 may take turns; a new id alone starts another.
            earlier = (other for other in self._calls if other.fields.get("id") == call_id)
            return None if name else next(earlier, None)
        opens_object = isinstance(arguments, dict) or str(arguments or "{").startswith("{")
        repeats_name = name == call.name and not arguments and call_id
        follows_whole_call = name and call.arguments and call.arguments[-1].rstrip().endswith("}")
        return None if follows_whole_call and opens_object and not repeats_name else call

    def body(self, *, saw_done_marker: bool) -> Json | None:
        has_output = self._calls or any(self._texts["content"])
        if not (self._finish_reason or (saw_done_marker and (has_output or self._extras))):
            return None
        message = {**self._extras, **{key: "".join(pieces) for key, pieces in self._texts.items()}}
        message["tool_calls"] = [
            {**call.fields, "function": {"name": call.name, "arguments": "".join(call.arguments)}}
            for call in self._calls
        ]
        return {"choices": [{"message": message, "finish_reason": self._finish_reason}], "usage": self._usage}


def _add_detail(details: list[Json], piece: Json) -> None:
    """OpenRouter streams one block of reasoning as many pieces, the last with its signature."""
    last = details[-1] if details else {}
    key = {"reasoning.text": "text", "reasoning.summary": "summary"}.get(piece.get("type", ""))
    if key and (last.get("type"), last.get("index")) == (piece["type"], piece.get("index")):
        text = (last.get(key) or "") + (piece.get(key) or "")
        last |= {**{name: value for name, value in piece.items() if value}, key: text}
    else:
        details.append(piece)
