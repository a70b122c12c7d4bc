"""A model's arguments for a tool, checked against the tool's schema."""

import copy
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from typing import Any

from jsonschema import Draft202012Validator, ValidationError
from jsonschema.protocols import Validator
from referencing.exceptions import Unresolvable

from agentspec.core.errors import InputError
from agentspec.core.jsontext import Json, parse, to_text
from agentspec.core.schemas import local_target, make_validator, problems

_COMPOSING = {"$ref", "allOf", "anyOf", "oneOf", "if", "dependentSchemas", "patternProperties"}
_OPENING = {"additionalProperties", "unevaluatedProperties"}
_ECHOED_CHARS = 1000


class ArgumentError(InputError):
    """A tool's arguments do not fit its schema."""


class ArgumentSchema:
    """`closed` refuses arguments that the schema does not declare; `fills` supplies its defaults."""

    def __init__(self, parameters: Json, *, closed: bool = True, fills: bool = True) -> None:
        self.parameters = parameters
        self._closed = closed and not _OPENING & parameters.keys()
        self._fills = fills and '"default"' in to_text(parameters)

    @cached_property
    def _validator(self) -> Validator:
        return make_validator(self.parameters)

    @cached_property
    def _closed_validator(self) -> Validator:
        dialect = Draft202012Validator.META_SCHEMA["$id"]
        return make_validator({**self.parameters, "$schema": dialect, "unevaluatedProperties": False})

    def check(self, given: Any) -> Json:
        """The arguments to call with. Those given are not changed."""
        value = _parse_object(given) if isinstance(given, str) else given
        if not isinstance(value, dict):
            raise ArgumentError(f"arguments must be a JSON object, not {str(given)[:_ECHOED_CHARS]}")
        arguments: Json = copy.deepcopy(value)
        found = problems(self._validator, arguments)
        while found and self._decode_strings(arguments):
            found = problems(self._validator, arguments)
        if self._closed:
            found += self._undeclared(arguments, otherwise_valid=not found)
        if found:
            raise ArgumentError(f"invalid arguments: {'; '.join(found)}")
        if self._fills:
            _fill_defaults(self.parameters, arguments, self.parameters)
        return arguments

    def _undeclared(self, arguments: Json, *, otherwise_valid: bool) -> list[str]:
        declared = self.parameters.get("properties", {})
        extra = [name for name in arguments if name not in declared]
        if not extra:
            return []
        if _COMPOSING & self.parameters.keys():
            return problems(self._closed_validator, arguments) if otherwise_valid else []
        takes = ", ".join(declared) or "no arguments"
        return [f"unexpected {', '.join(map(repr, extra))} (the tool takes {takes})"]

    def _decode_strings(self, arguments: Json) -> bool:
        """Some models send a nested object or array as a string of JSON."""
        decoded = False
        with suppress(Unresolvable, RecursionError):
            for path in set(_misplaced_strings(self._validator.iter_errors(arguments))):
                holder: Any = arguments
                for key in path[:-1]:
                    holder = holder[key]
                with suppress(ValueError):
                    if isinstance(value := parse(holder[path[-1]]), dict | list):
                        holder[path[-1]], decoded = value, True
        return decoded


def _parse_object(text: str) -> Any:
    try:
        return parse(text)
    except ValueError as error:
        raise ArgumentError(f"arguments are not valid JSON ({error}): {text[:_ECHOED_CHARS]}") from None


def _misplaced_strings(errors: Iterable[ValidationError]) -> Iterator[tuple[str | int, ...]]:
    for error in errors:
        if not isinstance(error.instance, str):
            yield from _misplaced_strings(error.context or ())
        elif _rules_out_strings(error):
            yield tuple(error.absolute_path)


def _rules_out_strings(error: ValidationError) -> bool:
    if not error.context:
        return error.validator == "type"
    branches = {inner.relative_schema_path[0] for inner in error.context}
    return branches == {inner.relative_schema_path[0] for inner in error.context if _rules_out_strings(inner)}


def _fill_defaults(schema: Any, value: Any, root: Json) -> None:
    if not isinstance(schema, dict) or not isinstance(value, dict | list):
        return
    for part in (local_target(schema, root), *schema.get("allOf", ())):
        _fill_defaults(part, value, root)
    if isinstance(value, list):
        for item in value:
            _fill_defaults(schema.get("items"), item, root)
        return
    for name, inner in schema.get("properties", {}).items():
        if name in value:
            _fill_defaults(inner, value[name], root)
        elif isinstance(inner, dict):
            target = local_target(inner, root)
            inner = {**target, **inner} if isinstance(target, dict) else inner
            if "default" in inner:
                value[name] = copy.deepcopy(inner["default"])
