"""Importing entry points so that each spec gets its own code, even where two have a `tools.py`."""

import builtins
import hashlib
import importlib
import importlib.util
import sys
import threading
import traceback
from collections.abc import Sequence
from functools import cache, reduce
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import ModuleType
from typing import Any

from agentspec.core.entrypoints import EntryPoint, search_roots
from agentspec.core.errors import describe


class EntryPointError(Exception):
    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code


def import_entry_point(text: str, folder: Path) -> Any:
    """The object that an entry point names, for a file in `folder`."""
    entry = EntryPoint.parse(text)
    if entry is None:
        raise EntryPointError("no-such-module", f"{text!r} is not of the form package.module:function")
    roots, name = search_roots(folder), entry.target
    if entry.is_file:
        roots, name = _as_module((folder / entry.target).resolve(), roots)
    try:
        module = _scope(roots).import_module(name)
    except (Exception, SystemExit) as error:
        if isinstance(error, _Missing):
            places = ", ".join(map(str, roots))
            raise EntryPointError(
                "no-such-module", f"no module {entry.target!r} in {places} or installed"
            ) from None
        raise EntryPointError("import-failed", f"importing {entry.target} raised {_located(error)}") from None
    try:
        return reduce(getattr, entry.attribute.split("."), module)
    except AttributeError:
        raise EntryPointError("no-such-function", f"{entry.target} has no {entry.attribute!r}") from None


def _as_module(file: Path, roots: tuple[Path, ...]) -> tuple[tuple[Path, ...], str]:
    """Inside a package a file keeps its dotted name, so that its relative imports work."""
    top = file
    while (top.parent / "__init__.py").exists() and top.parent != top:
        top = top.parent
    name = ".".join(file.relative_to(top.parent).with_suffix("").parts).removesuffix(".__init__")
    return tuple(dict.fromkeys((top.parent, file.parent, *roots))), name


def _located(error: BaseException) -> str:
    if isinstance(error, SyntaxError):
        return f"{type(error).__name__}: {error.msg} at {error.filename}:{error.lineno}"
    frames = traceback.extract_tb(error.__traceback__)
    theirs = [frame for frame in frames if frame.filename != __file__ and "importlib" not in frame.filename]
    in_project = [frame for frame in theirs if "site-packages" not in frame.filename] or theirs
    return describe(error) + (f" at {in_project[-1].filename}:{in_project[-1].lineno}" if in_project else "")


class _Missing(Exception):
    pass


class _Scope:
    """Imports as a spec's code sees them: its own folders first.

    A top-level module keeps its name if that is free or already means the same file, so an
    application and its agent share one copy. Otherwise it is loaded under a name of its own.
    """

    def __init__(self, roots: tuple[Path, ...]) -> None:
        self._roots = [str(root) for root in roots]
        self._names: dict[str, str] = {}
        self.builtins = {**vars(builtins), "__import__": self._import}

    def import_module(self, name: str) -> ModuleType:
        importlib.invalidate_caches()
        top, dot, rest = name.partition(".")
        found = self._find(top, inner=rest.partition(".")[0])
        if found:
            name = self._names.setdefault(top, _claim(top, found, self)) + dot + rest
        elif top in _claims:
            # It is another spec's, not an installed package.
            raise _Missing
        try:
            return importlib.import_module(name)
        except ModuleNotFoundError as error:
            if f"{name}.".startswith(f"{error.name}."):
                raise _Missing from None
            raise

    def _import(
        self, name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0
    ) -> Any:
        top, dot, rest = name.partition(".")
        if level == 0 and top not in self._names:
            found = self._find(top)
            # As in Python itself, a mere folder gives way to an installed package of its name.
            is_ours = found and (
                found.origin or top in _claims or not getattr(_usual_spec(top), "origin", None)
            )
            self._names[top] = _claim(top, found, self) if found and is_ours else top
        return builtins.__import__(
            name if level else self._names[top] + dot + rest, globals, locals, fromlist, level
        )

    def _find(self, top: str, inner: str = "") -> ModuleSpec | None:
        if top in sys.stdlib_module_names:
            return None
        folders = [str(Path(root, top)) for root in self._roots if Path(root, top).is_dir()]
        for root in self._roots:
            found = PathFinder.find_spec(top, [root])
            if found and found.origin and not (inner and found.submodule_search_locations is None):
                return found
            if found and not found.origin and inner and PathFinder.find_spec(inner, [str(Path(root, top))]):
                break
        else:
            if inner or not folders:
                return None
        namespace = ModuleSpec(top, None, is_package=True)
        namespace.submodule_search_locations = folders
        return namespace


_scope = cache(_Scope)
# For each top-level name that a scope took: where it is, and whose imports its modules get.
_claims: dict[str, tuple[ModuleSpec, _Scope]] = {}
_claiming = threading.RLock()


def _claim(top: str, found: ModuleSpec, scope: _Scope) -> str:
    with _claiming:
        if _ClaimFinder not in sys.meta_path:
            sys.meta_path.insert(0, _ClaimFinder)
        usual = _claims[top][0] if top in _claims else _usual_spec(top)
        is_free = usual is None and top not in sys.modules
        is_same = usual is not None and _places(usual) == _places(found)
        name = (
            top
            if is_free or is_same
            else f"{top}_{hashlib.sha256(repr(_places(found)).encode()).hexdigest()[:8]}"
        )
        if name not in sys.modules:
            _claims.setdefault(name, (found, scope))
        return name


def _usual_spec(top: str) -> ModuleSpec | None:
    return (
        getattr(sys.modules[top], "__spec__", None) if top in sys.modules else importlib.util.find_spec(top)
    )


def _places(spec: ModuleSpec) -> list[Path]:
    places = [spec.origin] if spec.origin else spec.submodule_search_locations or ()
    return list(dict.fromkeys(Path(place).resolve() for place in places))


class _ScopedLoader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__builtins__"] = _claims[self.name.partition(".")[0]][1].builtins
        super().exec_module(module)


class _ClaimFinder:
    @staticmethod
    def find_spec(name: str, path: Sequence[str] | None, target: object = None) -> ModuleSpec | None:
        claim = _claims.get(name.partition(".")[0])
        found = claim and (claim[0] if path is None else PathFinder.find_spec(name, path))
        if not found:
            return None
        if found.origin is None:
            namespace = ModuleSpec(name, None, is_package=True)
            namespace.submodule_search_locations = list(found.submodule_search_locations or ())
            return namespace
        loader = _ScopedLoader(name, found.origin) if found.origin.endswith(".py") else None
        folders = found.submodule_search_locations
        return importlib.util.spec_from_file_location(
            name, found.origin, loader=loader, submodule_search_locations=folders and list(folders)
        )
