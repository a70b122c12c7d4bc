"""Keeping this machine out of a recording: its paths, and the values of the spec's `${VAR}`s."""

import os
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from agentspec.core.jsontext import to_text
from agentspec.core.secrets import Secrets
from agentspec.spec.environment import REFERENCE
from agentspec.spec.loader import LoadedSpec
from agentspec.spec.normalise import settings
from agentspec.spec.resolving import SPEC

# A shorter value is too often an ordinary word or number.
_SHORTEST_VALUE = 8
_PLACEHOLDER = re.compile(r"«(project|home|\$\{\w+\})»")


class Placeholders:
    """Replay puts its own machine's values back, so a repository may move."""

    def __init__(self, loaded: LoadedSpec) -> None:
        folder = loaded.files[0].parent
        markers = ("pyproject.toml", ".git")
        roots = (top for top in (folder, *folder.parents) if any((top / name).exists() for name in markers))
        working = Path.cwd()
        project = next(roots, working if folder.is_relative_to(working) else folder)
        paths = {"home": os.path.expanduser("~"), "project": str(project)}
        self._paths = {name: path for name, path in paths.items() if Path(path).name}
        texts = [text for member in loaded.family() for _, text, _ in settings(member.written, SPEC)]
        names = {match["name"] for text in texts for match in REFERENCE.finditer(text) if match["name"]}
        values = {f"${{{name}}}": os.environ.get(name, "").strip() for name in sorted(names)}
        self._values = {name: value for name, value in values.items() if len(value) >= _SHORTEST_VALUE}
        self._values |= self._paths
        self._written = [member.written for member in loaded.family()]

    def hide_paths(self, data: Any) -> Any:
        return self._hide(data, self._paths, self._written)

    def hide(self, data: Any, case: Any, secrets: Secrets) -> Any:
        return self._hide(_each_text(data, secrets.hide_credentials), self._values, [self._written, case])

    def _hide(self, data: Any, values: Mapping[str, str], written: Any) -> Any:
        # What the spec or the case spells out is the same on every machine, and no secret.
        public = to_text(written)
        names = {value: name for name, value in values.items() if to_text(value)[1:-1] not in public}
        if not names:
            return data
        options = [
            rf"(?<![\w.]){re.escape(value)}(?![\w-])" if names[value] in self._paths else re.escape(value)
            for value in sorted(names, key=len, reverse=True)
        ]
        pattern = re.compile("|".join(options))
        return _each_text(data, lambda text: pattern.sub(lambda match: f"«{names[match[0]]}»", text))

    def restore(self, data: Any) -> Any:
        def restored(match: re.Match[str]) -> str:
            return self._values.get(match[1], match[0])

        return _each_text(data, lambda text: _PLACEHOLDER.sub(restored, text) if "«" in text else text)


def _each_text(data: Any, change: Callable[[str], str]) -> Any:
    if isinstance(data, dict):
        return {key: _each_text(value, change) for key, value in data.items()}
    if isinstance(data, list):
        return [_each_text(value, change) for value in data]
    return change(data) if isinstance(data, str) else data
