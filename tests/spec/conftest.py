import textwrap

import pytest

from agentspec.spec.loader import Loader, load_spec


@pytest.fixture(autouse=True)
def in_project(project, monkeypatch):
    monkeypatch.chdir(project.folder)


@pytest.fixture
def write_spec(project):
    """Writes `agent.yaml`, on a sound model unless the text names a provider or a base."""

    def write(text):
        text = textwrap.dedent(text).lstrip("\n")
        is_whole = text.startswith(("provider:", "extends:"))
        project.write("agent.yaml", text if is_whole else f"{text}\nprovider: ollama\nmodel: qwen3\n")
        return "agent.yaml"

    return write


@pytest.fixture
def load(write_spec):
    return lambda text, **options: load_spec(write_spec(text), **options)


@pytest.fixture
def faults(write_spec, project):
    """What `validate` finds."""

    def check(text):
        path = (project / write_spec(text)).relative_to(project.folder)
        return Loader(may_be_unset=lambda path: True).check_file(path).diagnostics

    return check


@pytest.fixture
def codes(faults):
    return lambda text: [fault.code for fault in faults(text)]
