"""What each keyword of JSON Schema 2020-12 takes.

Validating against the metaschema says the same, but far more slowly and in words that name no fix.
"""

from collections.abc import Callable
from typing import Any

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
    return (
        isinstance(value, list)
        and all(isinstance(name, str) for name in value)
        and len(set(value)) == len(value)
    )


def _is_name_lists(value: Any) -> bool:
    return isinstance(value, dict) and all(map(_is_names, value.values()))


Rule = tuple[str, Callable[[Any], bool]]


def _rules(keywords: str | set[str], wanted: str, test: Callable[[Any], bool]) -> dict[str, Rule]:
    return dict.fromkeys(keywords.split() if isinstance(keywords, str) else sorted(keywords), (wanted, test))


RULES: dict[str, Rule] = {
    **_rules("type default const", "anything", lambda value: True),
    **_rules(ONE_SCHEMA, "a schema", lambda value: isinstance(value, dict | bool)),
    **_rules(SCHEMA_LIST, "a list of schemas", lambda value: isinstance(value, list) and bool(value)),
    **_rules(SCHEMA_MAPPING, "a mapping of names to schemas", lambda value: isinstance(value, dict)),
    **_rules("title description format pattern $comment", "text", lambda value: isinstance(value, str)),
    **_rules(
        "$id $schema $ref $anchor $dynamicRef $dynamicAnchor", "text", lambda value: isinstance(value, str)
    ),
    **_rules("contentEncoding contentMediaType", "text", lambda value: isinstance(value, str)),
    **_rules("minimum maximum exclusiveMinimum exclusiveMaximum", "a number", _is_number),
    **_rules("multipleOf", "a number above 0", lambda value: _is_number(value) and value > 0),
    **_rules("minLength maxLength minItems maxItems", "a whole number, 0 or more", _is_count),
    **_rules("minContains maxContains minProperties maxProperties", "a whole number, 0 or more", _is_count),
    **_rules(
        "uniqueItems deprecated readOnly writeOnly", "true or false", lambda value: isinstance(value, bool)
    ),
    **_rules("enum examples", "a list", lambda value: isinstance(value, list)),
    **_rules("required", "a list of distinct names", _is_names),
    **_rules("dependentRequired", "a mapping of names to lists of names", _is_name_lists),
}
