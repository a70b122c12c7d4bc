"""What the vendors answer 400 to.

Settings are judged only for `claude-*` and `gpt-*` models, since compatible servers take nearly any.
The shape of the conversation is judged for every model.
"""

import json

from tests.support.rules import chat, messages, responses
from tests.support.rules.common import Refusal, need

_CHECKS = {"messages": messages.check, "chat": chat.check, "responses": responses.check}


def parse(payload):
    try:
        body = json.loads(payload.decode())
        # Raises for NaN, the infinities and half a surrogate pair, all of which Python reads.
        json.dumps(body, allow_nan=False, ensure_ascii=False).encode()
    except ValueError as error:
        raise Refusal("body", f"not valid JSON: {error}") from None
    need(isinstance(body, dict), "body", "must be an object")
    return body


def check(request, issued):
    kind = request.headers.get("content-type", "")
    need(kind.startswith("application/json"), "content-type", "must be application/json")
    model = request.body.get("model")
    need(model and isinstance(model, str), "model", "field required")
    need(isinstance(request.body.get("stream", False), bool), "stream", "must be a boolean")
    try:
        _CHECKS[request.wire](request, issued)
    except (AttributeError, LookupError, TypeError) as error:
        raise Refusal("body", f"a field is missing or has the wrong type: {error!r}") from error
