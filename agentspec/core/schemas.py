"""Checking values against JSON Schemas, with nothing fetched from the network or the disk."""

import re
from datetime import datetime, time
from itertools import islice
from typing import Any

from jsonschema import Draft202012Validator, FormatChecker, ValidationError
from jsonschema.exceptions import best_match
from jsonschema.protocols import Validator
from jsonschema.validators import validator_for
from referencing import Registry
from referencing.exceptions import Unresolvable
from referencing.jsonschema import DRAFT202012

from agentspec.core.jsontext import Json

_MAX_PROBLEMS = 10
_MAX_PROBLEM_CHARS = 400
_TIME = r"\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]\d\d:\d\d)"
_LABEL = r"[A-Z0-9]([A-Z0-9-]{0,61}[A-Z0-9])?"

FORMATS = FormatChecker(["date", "email", "ipv4", "ipv6", "regex", "uuid"])


def _add_format(name: str, pattern: str, parse: Any = str) -> None:
    shape = re.compile(pattern, re.IGNORECASE)

    @FORMATS.checks(name, raises=ValueError)
    def conforms(value: object) -> bool:
        return not isinstance(value, str) or bool(shape.fullmatch(value) and parse(value.upper()))


# jsonschema checks these only when optional packages happen to be installed.
_add_format("date-time", rf"\d{{4}}-\d\d-\d\dT{_TIME}", datetime.fromisoformat)
_add_format("time", _TIME, time.fromisoformat)
_add_format("duration", r"P(?=.)(\d+W|(\d+Y)?(\d+M)?(\d+D)?(T(?=.)(\d+H)?(\d+M)?(\d+(\.\d+)?S)?)?)")
_add_format("hostname", rf"{_LABEL}(\.{_LABEL})*\.?")
_add_format("uri", r"[A-Z][A-Z0-9+.-]*:\S*")


def make_validator(schema: Json) -> Validator:
    dialect = validator_for(schema, default=Draft202012Validator)
    return dialect(schema, format_checker=FORMATS, registry=Registry())


def problems(validator: Validator, value: Any) -> list[str]:
    """What is wrong with a value, in phrases that a model can act on."""
    try:
        return [_phrase(error) for error in islice(validator.iter_errors(value), _MAX_PROBLEMS)]
    except Unresolvable as error:
        return [f"the schema refers to {error.ref!r}, which is not part of it"]
    except RecursionError:
        return ["it is nested too deeply"]


def _phrase(error: ValidationError) -> str:
    error = best_match([error])
    message = error.message
    if len(message) > _MAX_PROBLEM_CHARS:
        # The message opens with the whole value and closes with the rule.
        message = f"{message[: _MAX_PROBLEM_CHARS // 2]} … {message[-_MAX_PROBLEM_CHARS // 2 :]}"
    place = ".".join(map(str, error.absolute_path))
    return f"{place}: {message}" if place else message


def local_target(schema: Json, root: Json) -> Any:
    """What the schema's `$ref` points to inside the root, or None."""
    reference = schema.get("$ref")
    if not isinstance(reference, str):
        return None
    try:
        return Registry().resolver_with_root(DRAFT202012.create_resource(root)).lookup(reference).contents
    except Unresolvable:
        return None
