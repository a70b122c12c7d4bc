"""A project with an agent, its tools and a test file, and the command run on them in this process."""

import sys
from pathlib import Path

from click.testing import CliRunner

from agentspec.cli.main import cli
from tests.support import Call, Turn
from tests.support.project import ROOT

KIT = '''
    import os
    from pathlib import Path

    def _note(text):
        with Path("ran").open("a") as log:
            print(text, file=log)

    def add(a: int, b: int = 1) -> int:
        """Add two numbers."""
        _note(f"add {a}")
        return a + b + int(os.environ.get("DRIFT", 0))

    def pay(amount: int) -> str:
        """Send money."""
        _note(f"pay {amount}")
        return "paid"

    def look(name: str) -> str:
        """Read a variable."""
        return os.environ[name]

    def where() -> str:
        return f"{Path(__file__).parent}/data and {Path.home()}/notes"

    where.__doc__ = f"List {Path(__file__).parent}."
'''
ADD, LOOK, WHERE = (f"./kit.py:{name}" for name in ("add", "look", "where"))
PAY = {"entrypoint": "./kit.py:pay", "requires_approval": True}
SERVER = {"command": sys.executable, "args": [str(ROOT / "tests/support/mcp_server.py"), "stdio"]}
ADDING = (Turn(calls=[Call("add", {"a": 2})]), "It is 3.")


def call(tool, **arguments):
    return {"name": tool, "arguments": arguments}


def calling(*calls):
    return {"tool_calls": list(calls)}


class Workshop:
    def __init__(self, project, provider):
        self.project, self.provider = project, provider
        project.write("pyproject.toml", "")
        project.write("kit.py", KIT)
        self.spec()

    def spec(self, file="agent.yaml", wire="chat", **keys):
        usual = {"instructions": "You add numbers.\nBe brief.", "tools": [ADD, PAY], "max_retries": 0}
        self.project.write(file, self.provider.spec(wire) | usual | keys)

    def cases(self, *cases):
        self.project.write(
            "agent.test.yaml", {"cases": [{"messages": "Add 1 to 2"} | case for case in cases]}
        )

    def case(self, **keys):
        self.cases({"name": "adds"} | keys)

    def run(self, *arguments):
        return CliRunner().invoke(cli, arguments, catch_exceptions=False)

    def test(self, *arguments, exits=0):
        result = self.run("test", *arguments)
        assert result.exit_code == exits, result.output
        return result.output

    def record(self, *answers):
        self.provider.script(*answers or ADDING)
        assert "(1 recorded)" in self.test("--record")
        Path("ran").unlink(missing_ok=True)
        return self.recording.read_text("utf-8")

    @property
    def recording(self):
        return Path("recordings/agent.adds.json")

    @property
    def ran(self):
        return sorted(Path("ran").read_text().splitlines()) if Path("ran").exists() else []
