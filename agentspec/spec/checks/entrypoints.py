"""Whether an entry point exists, and whether its function can take what the schema lets through."""

import ast
from collections.abc import Iterator

from agentspec.core.entrypoints import EntryPoint, argument_for, parameter_for
from agentspec.core.errors import Diagnostic
from agentspec.spec.nodes import Node
from agentspec.spec.source.functions import Function
from agentspec.spec.source.lookup import Sources
from agentspec.spec.source.modules import Unusable
from agentspec.spec.wording import closest, did_you_mean, shown

_COMPOSING = {"$ref", "allOf", "anyOf", "oneOf", "if"}
# With one of these, text may be meant to convert to a number.
_NARROWING = {"pattern", "format", "enum", "const"}


def find_function(reference: Node, sources: Sources, found: list[Diagnostic]) -> Function | None:
    if (text := reference.text) is None:
        if isinstance(reference.data, dict | list):
            found.append(
                reference.error("wrong-type", f"an entry point is text, not {shown(reference.data)}")
            )
        return None
    if (entry := EntryPoint.parse(text)) is None:
        found.append(
            reference.error(
                "bad-entrypoint", f"{shown(reference.data)} is not an entry point{_hint(reference)}"
            )
        )
        return None
    try:
        return sources.function(entry, reference.origin.folder)
    except Unusable as error:
        message = error.message if text == reference.data else f"{shown(reference.data)} cannot be imported"
        found.append(reference.error(error.code, message))
        return None


def _hint(reference: Node) -> str:
    module, _, function = reference.data.rpartition(".")
    for guess in (
        f"{module}:{function}",
        reference.data.replace(" ", "").replace("/", ".").removesuffix("()"),
    ):
        if function != "py" and EntryPoint.parse(guess):
            return f"; did you mean {guess!r}?"
    return "; write package.module:function or ./file.py:function"


def check_signature(schema: Node, function: Function) -> Iterator[Diagnostic]:
    name, parameters = function.definition.name, function.parameters
    properties = schema["properties"].entries
    declared = {parameter_for(argument, parameters): node for argument, node in properties.items()}
    undeclared = [argument_for(parameter) for parameter in parameters if parameter not in declared]
    misspelt = set()
    for argument, node in properties.items():
        if (parameter := parameter_for(argument, parameters)) in parameters:
            yield from _check_type(node, argument, function, parameters[parameter].annotation)
        elif not function.takes_any:
            misspelt.add(closest(argument, undeclared))
            hint = did_you_mean(argument, undeclared, f"it takes {', '.join(parameters) or 'no arguments'}")
            yield node.error("signature-mismatch", f"{name}() does not take {argument!r}{hint}", at_key=True)
    if any(keyword in schema for keyword in _COMPOSING) or not isinstance(
        schema["required"].data, list | None
    ):
        return
    required = [item.data for item in schema["required"].items if isinstance(item.data, str)]
    # A name in `required` that is misspelt is reported as such.
    misspelt |= {closest(argument, properties) for argument in required if argument not in properties}
    guaranteed = {parameter_for(argument, parameters) for argument in required}
    for parameter in parameters:
        argument, node = argument_for(parameter), declared.get(parameter, schema)
        is_filled = parameter in guaranteed or (parameter in declared and "default" in node)
        if parameters[parameter].required and not is_filled and argument not in misspelt:
            fix = (
                "list it under 'required' or give it a default"
                if parameter in declared
                else "add it to the schema"
            )
            message = f"{name}() needs {argument!r}, which a call may leave out; {fix}"
            yield node.error("signature-mismatch", message, at_key=True)


def _check_type(
    schema: Node, argument: str, function: Function, annotation: ast.expr | None
) -> Iterator[Diagnostic]:
    written = [item.data for item in schema["type"].items or [schema["type"]] if isinstance(item.data, str)]
    sent = set(written) & {"string", "integer", "number", "boolean", "array", "object"}
    taken = function.json_types(annotation)
    if not (annotation and sent and taken) or sent & taken:
        return
    if (
        sent == {"string"}
        and taken & {"number", "boolean"}
        and any(keyword in schema for keyword in _NARROWING)
    ):
        return
    takes = f"{function.definition.name}() takes {ast.unparse(annotation)}"
    yield schema["type"].error(
        "type-mismatch", f"the schema makes {argument!r} {' or '.join(written)}, but {takes}"
    )
