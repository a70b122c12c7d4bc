"""The parts of JSON Schema that each vendor's strict mode takes."""

import re

from tests.support.rules.common import need

_FORMATS = {"date-time", "time", "date", "duration", "email", "hostname", "ipv4", "ipv6", "uuid"}
_SHARED = """type title description properties required additionalProperties items enum const anyOf
    $ref $defs definitions $schema pattern format minItems"""
_ANTHROPIC = f"{_SHARED} allOf default examples"
_OPENAI = f"{_SHARED} maxItems minimum maximum exclusiveMinimum exclusiveMaximum multipleOf"


def anthropic_strict(schema, where):
    for at, node in _walk(schema, where):
        _shared(node, at, _ANTHROPIC, _FORMATS | {"uri"})
        need(not ("anyOf" in node and "type" in node), at, "anyOf beside type is not supported")
        need(node.get("minItems", 0) <= 1, at, "minItems must be 0 or 1")
        values = [*node.get("enum", ()), node.get("const")]
        need(not any(isinstance(v, dict | list) for v in values), at, "enum and const take only scalars")
        need(not re.search(r"\\[1-9b]", node.get("pattern", "")), at, "pattern is too complex")
    _no_recursion(schema, schema, where, ["#"])


def openai_strict(schema, where):
    need(schema.get("type") == "object" and "anyOf" not in schema, where, "the root must be an object")
    for at, node in _walk(schema, where):
        _shared(node, at, _OPENAI, _FORMATS)
        everything = set(node.get("required", ())) == set(node.get("properties", ()))
        need(everything, at, "required must list every property")
        need("$ref" not in node or len(node) == 1, at, "$ref cannot have siblings")
        need("array" not in _types(node) or "items" in node, at, "an array needs items")
        need(at.count(".properties.") <= 10, at, "nested more than 10 deep")
        need(len(node.get("enum", ())) <= 1000, at, "more than 1000 enum values")
        if "$ref" in node:
            _resolve(schema, node["$ref"], at)


def _shared(node, at, keywords, formats):
    for key in node:
        need(key in keywords.split(), at, f"{key} is not supported")
    need(node.keys() & {"type", "anyOf", "allOf", "$ref", "enum", "const"}, at, "needs a type")
    closed = node.get("additionalProperties") is False
    need(closed or "object" not in _types(node), at, "additionalProperties must be false")
    need(node.get("format", "date") in formats, at, f"format {node.get('format')!r} is not supported")
    need(not re.search(r"\(\?<?[=!]", node.get("pattern", "")), at, "lookaround is not supported")


def _types(node):
    kind = node.get("type", [])
    return [kind] if isinstance(kind, str) else kind


def _walk(node, at, maps=("properties", "$defs", "definitions")):
    need(isinstance(node, dict), at, "a schema must be an object")
    yield at, node
    children = [(f"{key}.{name}", child) for key in maps for name, child in node.get(key, {}).items()]
    children += [
        (f"{key}.{n}", child) for key in ("anyOf", "allOf") for n, child in enumerate(node.get(key, ()))
    ]
    children += [("items", node["items"])] if "items" in node else []
    for step, child in children:
        yield from _walk(child, f"{at}.{step}", maps)


def _resolve(root, reference, at):
    need(reference.startswith("#"), at, "an external $ref is not supported")
    for step in reference.split("/")[1:]:
        need(step in root, at, f"$ref {reference} leads nowhere")
        root = root[step]
    return root


def _no_recursion(root, start, where, trail):
    for at, node in _walk(start, where, maps=("properties",)):
        if reference := node.get("$ref"):
            need(reference not in trail, at, "recursive schemas are not supported")
            _no_recursion(root, _resolve(root, reference, at), at, [*trail, reference])
