"""A spec reduced to what it means, so that two ways to write the same thing compare equal."""

import ast
import copy
import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from agentspec.core.entrypoints import EntryPoint
from agentspec.core.errors import Diagnostic, SpecError
from agentspec.spec.merging import written_name
from agentspec.spec.nodes import Node
from agentspec.spec.resolving import Resolver, blamed_on, check_chain
from agentspec.spec.source.functions import Function
from agentspec.spec.source.lookup import Sources
from agentspec.spec.source.modules import Unusable


@dataclass(eq=False, slots=True)
class Meaning:
    # The spec's keys, with tools by name.
    keys: dict[str, Any] = field(default_factory=dict)
    sub_agents: dict[str, "Meaning"] = field(default_factory=dict)
    # Parts that could not be read.
    faults: list[Diagnostic] = field(default_factory=list)


class Reader:
    def __init__(self, relocate: Callable[[str], Path] = Path, repository: Path | None = None) -> None:
        """With a `repository`, a prompt file outside it is not read: a diff is often posted in public."""
        self._resolver = Resolver({}, lambda path: _is_shareable(path, repository))
        self._sources = Sources(relocate)
        self._read: dict[Path, Meaning] = {}

    def meaning(self, path: Path) -> Meaning:
        try:
            return self._meaning(path, [])
        except SpecError as error:
            return Meaning(faults=error.diagnostics)

    def _meaning(self, path: Path, chain: list[Path]) -> Meaning:
        if (real := Path(os.path.realpath(path))) in self._read:
            return self._read[real]
        resolved = self._resolver.resolve(self._resolver.read(path), path)
        spec = resolved.node
        meaning = Meaning(dict(spec.data), faults=resolved.faults)
        if isinstance(spec["tools"].data, list | None):
            meaning.keys["tools"] = self._tools(spec["tools"].items)
        if isinstance(spec["sub_agents"].data, list | None):
            meaning.keys.pop("sub_agents", None)
        for reference in spec["sub_agents"].items:
            child = self._sub_agent(reference, [*chain, real])
            meaning.sub_agents[_unused(str(child.keys.get("name", reference.data)), meaning.sub_agents)] = (
                child
            )
            meaning.faults += [fault for fault in child.faults if fault not in meaning.faults]
        self._read[real] = meaning
        return meaning

    def _sub_agent(self, reference: Node, chain: list[Path]) -> Meaning:
        if (path := self._resolver.path_of(reference)) is None:
            return Meaning()
        try:
            check_chain(reference, path, chain)
            return self._meaning(path, chain)
        except SpecError as error:
            return Meaning(faults=blamed_on(reference, path, error))

    def _tools(self, nodes: list[Node]) -> dict[str, Any]:
        tools: dict[str, Any] = {}
        for node in nodes:
            keys = dict(node.data) if isinstance(node.data, dict) else {}
            if function := self._function(node["entrypoint"]):
                keys = _with_source(keys, function)
            name = str(keys.pop("name", written_name(node)))
            tools[_unused(name, tools)] = keys
        return tools

    def _function(self, reference: Node) -> Function | None:
        with suppress(Unusable):
            if isinstance(reference.data, str) and (entry := EntryPoint.parse(reference.data)):
                return self._sources.function(entry, reference.origin.folder)
        return None


def _is_shareable(path: Path, repository: Path | None) -> bool:
    real = Path(os.path.realpath(path))
    is_private = ".git" in real.parts or real.name.startswith(".env")
    return not is_private and (repository is None or real.is_relative_to(repository))


def _unused(name: str, taken: dict[str, Any]) -> str:
    return f"{name} ({len(taken) + 1})" if name in taken else name


def _with_source(keys: dict[str, Any], function: Function) -> dict[str, Any]:
    """Adds what the function decides because the spec does not."""
    definition = function.definition
    options = {key: _as_written(value) for key, value in function.options.items()}
    # Either of the two can ask for approval.
    approval = {"requires_approval": True} if options.get("requires_approval") is True else {}
    keys = options | keys | approval
    if "description" not in keys and (docstring := ast.get_docstring(definition)):
        keys["docstring"] = docstring
    if "parameters" not in keys:
        keys["signature"] = f"({ast.unparse(definition.args)})"
        if types := _named_types(function):
            keys["types"] = types
    return keys


def _as_written(value: Any) -> Any:
    if isinstance(value, ast.expr):
        return ast.unparse(value)
    if isinstance(value, dict):
        return {str(key): _as_written(inner) for key, inner in value.items()}
    if isinstance(value, list | tuple):
        return [_as_written(item) for item in value]
    return value if isinstance(value, str | int | float | None) else repr(value)


def _named_types(function: Function) -> dict[str, str]:
    """The classes and aliases of its own module that the signature mentions, even indirectly."""
    types: dict[str, str] = {}
    pending: list[ast.AST] = [function.definition.args]
    while pending:
        for name in (node.id for node in ast.walk(pending.pop()) if isinstance(node, ast.Name)):
            statement = function.module.bindings.get(name)
            if isinstance(statement, ast.ClassDef):
                statement = copy.copy(statement)
                statement.body = [
                    inner for inner in statement.body if isinstance(inner, ast.AnnAssign | ast.Assign)
                ]
            if name not in types and isinstance(statement, ast.ClassDef | ast.Assign | ast.AnnAssign):
                types[name] = ast.unparse(statement)
                pending.append(statement)
    return types
