"""What each keyword of JSON Schema 2020-12 takes.

Validating against the metaschema says the same, but far more slowly and in words that name no fix.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

TYPES = ("string", "number", "integer", "boolean", "array", "object", "null")

ONE_SCHEMA = {
    *("items", "contains", "additionalProperties", "propertyNames", "if", "then", "else", "not"),
    *("unevaluatedItems", "unevaluatedProperties", "contentSchema"),
}
SCHEMA_LIST = {"allOf", "anyOf", "oneOf", "prefixItems"}
SCHEMA_MAPPING = {"properties", "patternProperties", "dependentSchemas", "$defs", "definitions"}


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def _is_count(value: Any) -> bool:
    return _is_number(value) and value >= 0 and value % 1 == 0


def _is_names(value: Any) -> bool:
    is_texts = isinstance(value, list) and all(isinstance(name, str) for name in value)
    return is_texts and len(set(value)) == len(value)


def _is_name_lists(value: Any) -> bool:
    return isinstance(value, dict) and all(map(_is_names, value.values()))


def _is_a(kind: Any) -> Callable[[Any], bool]:
    return lambda value: isinstance(value, kind)


class Rule(NamedTuple):
    wanted: str
    holds: Callable[[Any], bool]


def _rules(keywords: str | set[str], wanted: str, holds: Callable[[Any], bool]) -> dict[str, Rule]:
    names = keywords.split() if isinstance(keywords, str) else sorted(keywords)
    return dict.fromkeys(names, Rule(wanted, holds))


RULES: dict[str, Rule] = {
    **_rules("type default const", "anything", lambda value: True),
    **_rules(ONE_SCHEMA, "a schema", _is_a(dict | bool)),
    **_rules(SCHEMA_LIST, "a list of schemas", lambda value: isinstance(value, list) and bool(value)),
    **_rules(SCHEMA_MAPPING, "a mapping of names to schemas", _is_a(dict)),
    **_rules("title description format pattern $comment", "text", _is_a(str)),
    **_rules("$id $schema $ref $anchor $dynamicRef $dynamicAnchor", "text", _is_a(str)),
    **_rules("contentEncoding contentMediaType", "text", _is_a(str)),
    **_rules("minimum maximum exclusiveMinimum exclusiveMaximum", "a number", _is_number),
    **_rules("multipleOf", "a number above 0", lambda value: _is_number(value) and value > 0),
    **_rules("minLength maxLength minItems maxItems", "a whole number, 0 or more", _is_count),
    **_rules("minContains maxContains minProperties maxProperties", "a whole number, 0 or more", _is_count),
    **_rules("uniqueItems deprecated readOnly writeOnly", "true or false", _is_a(bool)),
    **_rules("enum examples", "a list", _is_a(list)),
    **_rules("required", "a list of distinct names", _is_names),
    **_rules("dependentRequired", "a mapping of names to lists of names", _is_name_lists),
}
