import json

import pytest

SCHEMA = {"properties": {"city": {"type": "string"}}, "required": ["city"]}
GOOD, BAD = "def f(city): ...", "def f(town, city=1): ..."
MISMATCH = ["signature-mismatch"]


@pytest.fixture
def check(project, codes):
    def check(files, entrypoint="kit:f", schema=SCHEMA):
        for name, source in ({"kit.py": files} if isinstance(files, str) else files).items():
            project.write(name, source)
        return codes(f"tools: [{json.dumps({'entrypoint': entrypoint, 'parameters': schema})}]")

    return check


@pytest.mark.parametrize(
    "files",
    [
        {"kit/__init__.py": "from .inner import f", "kit/inner.py": BAD},
        {"kit/__init__.py": "from .f import f", "kit/f.py": BAD},
        {"kit/__init__.py": "from .a.b import *", "kit/a/b.py": "from ..c import f", "kit/c.py": BAD},
        {"kit.py": "from other import g as f", "other.py": BAD.replace("f(", "g(")},
        f"{BAD.replace('f(', 'g(')}\nf = g",
        f"{GOOD}\nasync {BAD}",
        f"import agentspec\n@agentspec.tool\n{BAD}",
        f"from agentspec import tool as t\n@t(name='g')\n{BAD}",
    ],
)
def test_a_function_is_followed_to_its_definition(check, files):
    assert check(files) == MISMATCH


@pytest.mark.parametrize(
    "source",
    [
        f"from somewhere import inject\n@inject\n{BAD}",
        f"from langchain import tool\n@tool\n{BAD}",
        f"{BAD}\nf = wrap(f)",
        f"try:\n    from fast import f\nexcept ImportError:\n    {BAD}",
        "def __getattr__(name): ...",
        "globals()['f'] = print",
        "def setup():\n    global f\n    f = print",
        "from not_installed import *",
        "from not_installed import f",
        "from kit import f",
        "class f:\n    def __init__(self, town): ...",
        "PATTERN = '\\d'\ndef f(**anything): ...",
    ],
)
def test_what_cannot_be_decided_is_no_error(check, source):
    assert check(source) == []


@pytest.mark.parametrize(
    ("files", "entrypoint", "expected"),
    [
        ({"kit.py": "from other import f", "other.py": ""}, "kit:f", ["no-such-function"]),
        ({"kit.py": "class A:\n    def f(self): ..."}, "kit:f", ["no-such-function"]),
        ({"kit.py": "f = 3"}, "kit:f", ["no-such-function"]),
        ({"kit/f.py": GOOD}, "kit:f", ["no-such-function"]),
        ({"kit/f.py": GOOD}, "kit.g:f", ["no-such-module"]),
        ({"kit/f.py": GOOD}, "kit.f:f", []),
        ({"kit/f.py": GOOD}, "./kit/f.py:f", []),
        ({"kit/f.py": GOOD}, "./f.py:f", ["no-such-module"]),
        ({"textwrap.py": GOOD}, "textwrap:f", ["no-such-function"]),
        ({}, "os.path:exists", []),
        ({}, "math:sqrt", []),
    ],
)
def test_lookup(check, files, entrypoint, expected):
    assert check(files, entrypoint) == expected


def test_modules_are_found_at_the_projects_root(project, codes):
    project.write("app/pyproject.toml", "")
    project.write("app/kit.py", GOOD)
    project.write("app/specs/kit/notes.txt", "")
    project.spec("app/specs/a.yaml", provider="ollama", model="a", tools=["kit:f"])
    assert codes("sub_agents: [app/specs/a.yaml]") == []


@pytest.mark.parametrize(
    ("signature", "schema", "expected"),
    [
        ("from_", {"properties": {"from": {}}, "required": ["from"]}, []),
        ("a", {"properties": {"a": {"default": 1}}}, []),
        ("a", {"properties": {"a": {}}}, MISMATCH),
        ("*, a", {"type": "object"}, MISMATCH),
        ("a", {"allOf": [{"properties": {"a": {}}, "required": ["a"]}]}, []),
        ("a: float = 0", {"properties": {"a": {"type": "integer"}}}, []),
        ("a: int | str = 0", {"properties": {"a": {"type": "string"}}}, []),
        ("a: date = 0", {"properties": {"a": {"type": "string"}}}, []),
        ("a: int = 0", {"properties": {"a": {"type": "string", "pattern": "^[0-9]+$"}}}, []),
        ("a: 'str' = 0", {"properties": {"a": {"type": "number"}}}, ["type-mismatch"]),
        ("a: list[str] | None = 0", {"properties": {"a": {"type": "string"}}}, ["type-mismatch"]),
    ],
)
def test_signatures(check, signature, schema, expected):
    assert check(f"def f({signature}): ...", schema=schema) == expected


def test_the_decorator_names_a_tool(project, codes):
    project.write("kit.py", "import agentspec\n@agentspec.tool(name='g')\ndef f(): ...\ndef g(): ...")
    assert codes("tools: [kit:f, kit:g]") == ["duplicate-tool"]
    assert codes("tools: [kit:f, {name: f, entrypoint: 'kit:g'}]") == []
