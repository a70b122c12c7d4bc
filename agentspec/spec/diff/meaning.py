"""A spec reduced to what it means, so that two ways to write the same thing compare equal."""

import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from agentspec.core.entrypoints import EntryPoint
from agentspec.core.errors import Diagnostic, SpecError
from agentspec.spec.diff.tool_source import ToolSource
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
            name = str(child.keys.get("name", reference.data))
            meaning.sub_agents[_unused(name, meaning.sub_agents)] = child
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
                keys = ToolSource(function, self._sources).under(keys)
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
