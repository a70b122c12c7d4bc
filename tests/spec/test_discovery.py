import pytest

from agentspec.spec.discovery import find_specs


def is_spec(project, content):
    project.write("a.yaml", content)
    return bool(find_specs(["."], may_be_empty=True).specs)


@pytest.mark.parametrize(
    "content",
    [
        "version: 2\nmodels:\n  - name: orders",
        "name: shop\nversion: 1.0.0\nprofile: shop\nmodels: {}",
        "trigger: [main]\nvariables: {a: 1}\nextends:\n  template: a.yml",
        "include:\n  - a.yml\nvariables: {A: 1}",
        "model:\n  name: resnet",
        "name: blog\ndescription: Notes\nurl: https://example.com",
        "host: localhost\ntimeout: 3\nretries: 2",
    ],
)
def test_other_tools_files_with_keys_like_ours_are_skipped(project, content):
    assert not is_spec(project, content)


@pytest.mark.parametrize(
    "content",
    [
        "extends: ${BASE}",
        "extend: _base.yaml\nname: a",
        "llm: gpt-6-luna\nsystem_prompt: Be brief.",
        "model:\n  name: a\ninstructions: Be brief.",
    ],
)
def test_a_spec_with_no_provider_is_still_found(project, content):
    assert is_spec(project, content)
