"""`agentspec schema`."""

import json

import click

from agentspec.cli.terminal import out
from agentspec.spec.editor_schema import editor_schema


@click.command()
def command() -> None:
    """Print the JSON Schema of a spec, for completion and checking in editors."""
    out(json.dumps(editor_schema(), indent=2))
