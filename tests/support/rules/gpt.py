"""What Chat Completions and Responses have in common."""

import re

from tests.support.rules.common import EFFORTS, each, fields, in_range, legal_name, need, tool_names
from tests.support.rules.schemas import openai_strict


def version(model):
    """A GPT model's version, or None for a model on a compatible server."""
    found = re.match(r"gpt-(\d+)(?:\.(\d+))?", model)
    return found and (int(found[1]), int(found[2] or 0))


def settings(body, effort, where):
    """Checks effort and sampling for a GPT model. Tells whether it will reason."""
    model, number = body["model"], version(body["model"])
    can_stop = ((5, 1) <= number < (6, 0) and "-pro" not in model) or model in ("gpt-6-sol", "gpt-6-luna")
    efforts = () if number < (5, 0) else ("none",) * can_stop + ("minimal", *EFFORTS)
    need(effort is None or effort in efforts, where, f"{effort!r} is not supported by this model")
    off_by_default = number < (5, 0) or (can_stop and number <= (5, 4))
    reasons = not off_by_default if effort is None else effort != "none"
    in_range(body, "temperature", 0, 2)
    for key in body.keys() & {"temperature", "top_p", "n", "stop"}:
        need(not reasons, key, "not supported by this model while it reasons")
    return reasons


def functions(definitions, gpt):
    for where, function in each(definitions, "tools"):
        fields(function, where, "name", "description parameters strict")
        schema, where = function.get("parameters") or {"type": "object"}, f"{where}.parameters"
        need(not gpt or schema.get("type") == "object", f"{where}.type", "must be 'object'")
        if gpt and function.get("strict"):
            openai_strict(schema, where)
    tool_names([function["name"] for function in definitions])


def output_schema(definition, where, gpt):
    fields(definition, where, "name schema", "description strict")
    legal_name(definition["name"], f"{where}.name")
    if gpt:
        need(definition["schema"].get("type") == "object", f"{where}.schema", "the root must be an object")
    if gpt and definition.get("strict"):
        openai_strict(definition["schema"], f"{where}.schema")


def untagged(value):
    return {key: item for key, item in value.items() if key != "type"}


def image_url(url, where):
    legal = isinstance(url, str) and re.match(r"https?://|data:image/(png|jpeg|gif|webp);base64,", url)
    need(legal, where, "must be an http(s) URL, or a data URL of an image")


def file(value, where):
    need(value.keys() & {"file_data", "file_id", "file_url"}, where, "needs file_data or a reference")
    if "file_data" in value:
        need(re.match("data:[^,]+;base64,", value["file_data"]), f"{where}.file_data", "must be a data URL")
        need(value.get("filename"), f"{where}.filename", "field required")
