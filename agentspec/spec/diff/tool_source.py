"""What a tool's source decides because its spec does not."""

import ast
import copy
from collections.abc import Iterator
from typing import Any

from agentspec.spec.source.functions import Function, literal
from agentspec.spec.source.lookup import Sources
from agentspec.spec.source.modules import Module, Roots

# Python 3.11 has no `type` statement.
_DECLARATIONS = (ast.ClassDef, ast.Assign, ast.AnnAssign, getattr(ast, "TypeAlias", ast.Assign))


class ToolSource:
    def __init__(self, function: Function, sources: Sources) -> None:
        self._function, self._sources = function, sources

    def under(self, written: dict[str, Any]) -> dict[str, Any]:
        """The tool's keys in the spec, laid over those that its function gives."""
        definition = self._function.definition
        options = {key: self._constant(value) for key, value in self._function.options.items()}
        keys: dict[str, Any] = _as_written(options) | written
        # Either of the two can ask for approval.
        if options.get("requires_approval") is True:
            keys["requires_approval"] = True
            # One that does not use `functools.wraps` would hide the request.
            if not self._function.is_plain:
                keys["source"] = " ".join(f"@{ast.unparse(_callee(d))}" for d in definition.decorator_list)
        if "description" not in keys and (docstring := ast.get_docstring(definition)):
            keys["docstring"] = docstring
        if "parameters" not in keys:
            keys["signature"] = f"({ast.unparse(definition.args)})"
        schema = (options | written).get("parameters", definition.args)
        if isinstance(schema, ast.AST) and (types := self._named_types(schema)):
            keys["types"] = types
        return keys

    def _constant(self, value: Any) -> Any:
        """For an option that names a constant, the constant's value."""
        if isinstance(value, ast.Name | ast.Attribute):
            found = self._sources.own_binding(ast.unparse(value), self._function.module, self._function.roots)
            if found and isinstance(found.statement, ast.Assign | ast.AnnAssign) and found.statement.value:
                constant = literal(found.statement.value)
                return value if isinstance(constant, ast.expr) else constant
        return value

    def _named_types(self, start: ast.AST) -> dict[str, str]:
        """The project's classes and aliases that this code mentions, even indirectly."""
        types: dict[str, list[str]] = {}
        pending: list[tuple[ast.AST, Module]] = [(start, self._function.module)]
        while pending:
            code, module = pending.pop()
            for name in _mentions(code):
                found = self._sources.own_binding(name, module, self._function.roots)
                if found and isinstance(found.statement, _DECLARATIONS):
                    declaration = _without_methods(found.statement)
                    # Two modules may each have a type of this name.
                    namesakes = types.setdefault(name.rpartition(".")[2], [])
                    if (text := ast.unparse(declaration)) not in namesakes:
                        namesakes.append(text)
                        pending.append((declaration, found.module))
        return {name: "\n".join(sorted(texts)) for name, texts in types.items()}


def outline(name: str, module: Module, roots: Roots, sources: Sources) -> str:
    """For a tool that is no plain function: the project's code that makes it, less the functions' bodies."""
    texts: dict[str, None] = {}
    pending = [(name, module)]
    while pending:
        found = sources.own_binding(*pending.pop(), roots)
        if found:
            code = _Bodiless().visit(copy.deepcopy(found.statement))
            if (text := ast.unparse(code)) not in texts:
                texts[text] = None
                pending += [(mention, found.module) for mention in _mentions(code)]
    return "\n".join(texts)


class _Bodiless(ast.NodeTransformer):
    def visit_FunctionDef(self, node: ast.FunctionDef | ast.AsyncFunctionDef) -> ast.AST:
        node.body = [ast.Expr(ast.Constant(ast.get_docstring(node) or ...))]
        return node

    visit_AsyncFunctionDef = visit_FunctionDef


def _mentions(code: ast.AST) -> Iterator[str]:
    for node in ast.walk(code):
        match node:
            case ast.Name(ctx=ast.Load()) | ast.Attribute():
                yield ast.unparse(node)
            # A forward reference.
            case ast.Constant(value=str(text)) if text.isidentifier() and text[0].isupper():
                yield text


def _callee(decorator: ast.expr) -> ast.expr:
    return decorator.func if isinstance(decorator, ast.Call) else decorator


def _without_methods(statement: ast.stmt) -> ast.stmt:
    if isinstance(statement, ast.ClassDef):
        statement = copy.copy(statement)
        statement.body = [inner for inner in statement.body if isinstance(inner, ast.AnnAssign | ast.Assign)]
    return statement


def _as_written(value: Any) -> Any:
    if isinstance(value, ast.expr):
        return ast.unparse(value)
    if isinstance(value, dict):
        return {str(key): _as_written(inner) for key, inner in value.items()}
    if isinstance(value, list | tuple):
        return [_as_written(item) for item in value]
    return value if isinstance(value, str | int | float | None) else repr(value)
