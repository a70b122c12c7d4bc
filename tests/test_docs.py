"""The examples in the docs run as written. With UPDATE_DOCS=1, the output in them is brought up to date."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import click
import pytest

from agentspec.cli.main import COMMANDS, cli
from tests.support.project import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
UPDATING = bool(os.environ.get("UPDATE_DOCS"))


def examples(language, holding=""):
    return [
        pytest.param(page, text, id=f"{page.stem}-{number}")
        for page in PAGES
        # The catalogue of checks shows faulty specs, and has a test of its own.
        if page.stem != "checks"
        for number, text in enumerate(
            re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.M | re.S)
        )
        if re.search(holding, text, re.M)
    ]


@pytest.fixture
def clone(project):
    for folder in ("specs", "tools"):
        shutil.copytree(ROOT / folder, project / folder)
    project.write("pyproject.toml", "")
    return project


def shell(project, command):
    path = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    return subprocess.run(
        command, shell=True, cwd=project.folder, env=os.environ | path, encoding="utf-8", **streams
    )


def without_timings(text):
    return re.sub(r"[\d.,]+( m?s\b| rows/s)", "", text)


@pytest.mark.parametrize(("page", "text"), examples("console"))
def test_a_console_example_prints_what_it_shows(clone, page, text):
    commands = re.findall(r"^\$ (.*)", text, re.M)
    printed = "".join(f"$ {command}\n{shell(clone, command).stdout}" for command in commands)
    if UPDATING and without_timings(printed) != without_timings(text):
        page.write_text(page.read_text().replace(text, printed))
    assert without_timings(printed) == without_timings(text)


@pytest.mark.parametrize(("page", "text"), examples("python", "^import agentspec"))
def test_a_python_example_runs(clone, page, text):
    clone.write("example.py", text)
    done = shell(clone, "python example.py")
    assert done.returncode == 0, done.stdout


@pytest.mark.parametrize(("page", "text"), examples("yaml", "^provider:"))
def test_a_spec_example_is_valid(clone, page, text):
    clone.write("booking.py", "def book_hotel(city: str): ...")
    done = clone.run("validate", clone.write("example.yaml", text))
    assert done.returncode == 0, done.stdout


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.M)
            assert anchor in [
                re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings
            ]


def test_the_command_reference_is_the_commands_own_help():
    widths = {"terminal_width": 110, "max_content_width": 110}
    top = click.Context(cli, info_name="agentspec", **widths, **cli.context_settings)
    sections = ["# Commands\n\nThis page is each command's `--help`.\n"]
    for name in COMMANDS:
        command = cli.get_command(top, name)
        sections.append(f"## {name}\n\n```text\n{command.get_help(click.Context(command, top, name))}\n```\n")
    page, expected = ROOT / "docs/commands.md", "\n".join(sections)
    if UPDATING:
        page.write_text(expected)
    assert page.read_text() == expected
