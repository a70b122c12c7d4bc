"""What `diff` sees of a tool whose schema or options stand elsewhere in the project's code."""

import pytest

from agentspec.spec.diff.compare import diff_paths

MODELS = """
from pydantic import BaseModel, Field
class Line(BaseModel):
    amount: float = Field(le=100)
class Refund(BaseModel):
    lines: list["Line"]
"""


@pytest.fixture
def changes(project):
    def changes(source, old, new):
        for side, text in (("old", old), ("new", new)):
            project.spec(f"{side}/a.yaml", provider="ollama", model="a", tools=["shop.tools:f"])
            project.write(f"{side}/shop/__init__.py", "from .models import Refund")
            project.write(f"{side}/shop/models.py", MODELS.replace(old, text))
            project.write(f"{side}/shop/tools.py", source.replace(old, text))
        diffs = diff_paths(project / "old", project / "new")
        return {change.key: change.widens for diff in diffs for change in diff.changes}

    return changes


@pytest.mark.parametrize(
    "source",
    [
        "from .models import Refund\ndef f(r: Refund): ...",
        "from shop import Refund\ndef f(r: 'Refund'): ...",
        "from . import models\ndef f(r: models.Refund): ...",
        "import shop.models\ndef f(r: shop.models.Refund): ...",
        "from agentspec import tool\nfrom shop import Refund\n"
        "@tool(parameters=Refund.model_json_schema())\ndef f(lines): ...",
    ],
)
def test_a_type_is_followed_into_the_module_that_defines_it(changes, source):
    assert changes(source, "le=100", "le=9000") == {"tools.f.types.Line": "the tool may accept more"}


def test_an_option_that_names_a_constant_has_its_value(changes):
    source = "from agentspec import tool\nASK = True\n@tool(requires_approval=ASK)\ndef f(): ..."
    assert changes(source, "True", "False") == {"tools.f.requires_approval": "approval removed"}


def test_a_bound_in_a_default_counts_but_a_plain_default_does_not(changes):
    source = "from pydantic import Field\ndef f(n: int = Field(le=7), page: int = 3): ..."
    assert changes(source, "le=7", "le=8") == {"tools.f.signature": "the tool may accept more"}
    assert changes(source, "= 3", "= 4") == {"tools.f.signature": None}
