"""`agentspec diff`."""

from pathlib import Path

import click

from agentspec.cli.changes import FORMATS
from agentspec.cli.terminal import out
from agentspec.spec.diff.compare import diff_paths, diff_revision


@click.command()
@click.argument("paths", metavar="OLD NEW | --base REV [PATH]...", nargs=-1, type=click.Path(path_type=Path))
@click.option("--base", "revision", metavar="REV", help="Compare the working tree with this git revision.")
@click.option(
    "--format", "form", type=click.Choice(list(FORMATS)), default="text", help="How to print changes."
)
def command(paths: tuple[Path, ...], revision: str | None, form: str) -> None:
    """Show what changed in meaning between two specs or folders, or since a git revision.

    Runs no code and expands no ${VAR}. Changes that widen what an agent can do, or where its data goes,
    are marked.
    """
    if revision is not None:
        diffs = diff_revision(revision, paths or [Path()])
    elif len(paths) == 2:
        diffs = diff_paths(*paths)
    else:
        raise click.UsageError("give two paths, OLD and NEW, or --base REV")
    out(FORMATS[form](diffs))
