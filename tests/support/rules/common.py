"""Checks that several wires share."""

import json
import re

EFFORTS = ("low", "medium", "high", "xhigh", "max")


class Refusal(Exception):
    def __init__(self, where, why):
        super().__init__(f"{where}: {why}")
        self.where = where


def need(condition, where, why):
    if not condition:
        raise Refusal(where, why)


def fields(value, where, required, optional="", also=lambda key: False):
    """An object has every required key, and no key that is neither optional nor `also` allowed."""
    need(isinstance(value, dict), where, "must be an object")
    prefix = f"{where}." if where else ""
    for key in required.split():
        need(value.get(key) is not None, prefix + key, "field required")
    known = f"{required} {optional}".split()
    for key in value:
        need(key in known or also(key), prefix + key, "unknown field")


def tagged(value, where, shapes, also=lambda key: False):
    """An object has one of these types, with its (required, optional) keys. Gives the type."""
    kind = value.get("type") if isinstance(value, dict) else None
    need(kind in shapes, f"{where}.type", f"must be one of {', '.join(shapes)}, not {kind!r}")
    required, optional = shapes[kind]
    fields(value, where, f"type {required}", optional, also)
    need(isinstance(value.get("text", ""), str), f"{where}.text", "must be a string")
    return kind


def each(values, where):
    need(isinstance(values, list), where, "must be a list")
    return [(f"{where}.{index}", value) for index, value in enumerate(values)]


def in_range(body, key, low, high, kind=int | float):
    value = body.get(key)
    fits = value is None or (isinstance(value, kind) and not isinstance(value, bool) and low <= value <= high)
    need(fits, key, f"must be a number from {low} to {high}")


def legal_name(name, where):
    need(re.fullmatch("[a-zA-Z0-9_-]{1,64}", name), where, "must match ^[a-zA-Z0-9_-]{1,64}$")


def tool_names(names):
    for where, name in each(names, "tools"):
        legal_name(name, f"{where}.name")
    need(len(set(names)) == len(names), "tools", "tool names must be unique")


def json_arguments(text, where):
    def constant(name):
        raise ValueError(name)

    try:
        value = json.loads(text, parse_constant=constant)
    except (TypeError, ValueError):
        value = None
    need(isinstance(value, dict), where, "must be a string that holds a JSON object")


class OpenCalls:
    """The calls of one turn, each of which needs exactly one result."""

    def __init__(self, pattern):
        self._pattern = pattern
        self.ids = []

    def open(self, call_id, where):
        need(re.fullmatch(self._pattern, call_id), where, f"call id must match {self._pattern}")
        need(call_id not in self.ids, where, f"duplicate call id {call_id!r}")
        self.ids.append(call_id)

    def answer(self, call_id, where):
        need(call_id in self.ids, where, f"no unanswered call with id {call_id!r} in the previous turn")
        self.ids.remove(call_id)

    def need_answered(self, where):
        need(not self.ids, where, f"calls without a result straight after them: {', '.join(self.ids)}")
