import warnings

import pytest

import agentspec
from tests.support import Failure
from tests.support.agents import outcome, react, user

ABSENT = object()


def sent(provider, wire, **keys):
    provider.script("ok")
    agentspec.create_agent(**{**provider.spec(wire), **keys}).run("hi")
    assert provider.refusals == []
    return provider.requests[-1]


@pytest.mark.filterwarnings("error::agentspec.SpecWarning")
@pytest.mark.parametrize(
    ("wire", "keys", "temperature"),
    [
        ("chat", {}, 0.7),
        ("chat", {"temperature": 0}, 0),
        ("chat", {"temperature": None}, ABSENT),
        ("responses", {}, ABSENT),
        ("responses", {"effort": "none"}, 0.7),
        ("responses", {"effort": "none", "temperature": 0.4}, 0.4),
        ("responses", {"model": "gpt-5.4"}, 0.7),
        ("responses", {"model": "gpt-5.4", "effort": "low"}, ABSENT),
        ("responses", {"model": "gpt-7-unheard-of"}, ABSENT),
        ("messages", {}, ABSENT),
        ("messages", {"temperature": 0}, 0),
        ("messages", {"model": "claude-sonnet-5-6"}, ABSENT),
    ],
)
def test_temperature_goes_only_where_it_is_taken(provider, wire, keys, temperature):
    request = sent(provider, wire, **keys)
    assert request.body.get("temperature", ABSENT) == temperature
    is_old_version = request.headers.get("anthropic-version") == "2023-06-01"
    assert is_old_version == (wire == "messages" and temperature is not ABSENT)


@pytest.mark.parametrize(("wire", "model"), [("messages", "claude-opus-5-6"), ("responses", "gpt-6.3-astra")])
def test_a_temperature_that_is_not_taken_is_left_out_with_a_warning(provider, wire, model):
    with pytest.warns(agentspec.SpecWarning, match="temperature"):
        assert "temperature" not in sent(provider, wire, model=model, temperature=0.2).body


@pytest.mark.parametrize("is_written", [True, False])
def test_a_refused_temperature_is_dropped_and_remembered(project, provider, is_written):
    provider.respond = lambda r: (
        Failure(400, "Unsupported: 'temperature'") if "temperature" in r.body else "ok"
    )
    agent = agentspec.load(
        project.spec(**provider.spec("chat"), **({"temperature": 0.2} if is_written else {}))
    )
    with warnings.catch_warnings(record=True) as warned:
        warnings.simplefilter("always", agentspec.SpecWarning)
        assert [agent.run("hi").result, agent.run("hi").result] == ["ok", "ok"]
    assert ["temperature" in request.body for request in provider.requests] == [True, False, False]
    said = [str(w.message) for w in warned if w.category is agentspec.SpecWarning]
    assert ["agent.yaml:6:" in text for text in said] == [True] * is_written


@pytest.mark.parametrize(
    ("wire", "model", "expected"),
    [
        ("messages", "claude-opus-5-6", {"max_tokens": 50, "output_config": {"effort": "low"}}),
        (
            "responses",
            "gpt-6-luna",
            {"max_output_tokens": 50, "reasoning": {"effort": "low"}, "store": False},
        ),
        ("chat", "gpt-6-luna", {"max_completion_tokens": 50, "reasoning_effort": "low"}),
        ("chat", "local-model", {"max_tokens": 50, "reasoning_effort": "low"}),
    ],
)
def test_cap_and_effort_have_each_wire_s_names(provider, wire, model, expected):
    assert sent(provider, wire, model=model, max_tokens=50, effort="low").body.items() >= expected.items()


def test_only_anthropic_gets_a_cap_by_default(provider, wire):
    caps = {key: value for key, value in sent(provider, wire).body.items() if key.startswith("max_")}
    assert caps == ({"max_tokens": 16_000} if wire == "messages" else {})


def test_a_long_reply_is_streamed_unless_the_spec_says_otherwise(provider, wire):
    choices = [{}, {"max_tokens": 60_000}, {"max_tokens": 60_000, "stream": False}]
    assert [sent(provider, wire, **keys).body.get("stream") for keys in choices] == [None, True, None]


def test_anthropic_is_asked_to_cache_a_tool_loop_but_not_a_single_call(provider):
    assert "cache_control" not in sent(provider, "messages").body
    assert sent(provider, "messages", mode="react").body["cache_control"] == {"type": "ephemeral"}


def test_extra_body_merges_into_the_request(provider):
    extra = {"reasoning": {"summary": "auto"}, "metadata": {"team": "red"}}
    body = sent(provider, "responses", effort="low", extra_body=extra).body
    assert (body["reasoning"], body["metadata"]) == ({"effort": "low", "summary": "auto"}, {"team": "red"})


def test_system_messages_follow_the_instructions(provider, wire):
    provider.script("ok")
    react(provider, wire, instructions="First.").run([{"role": "system", "content": "Second."}, user("hi")])
    assert provider.requests[0].system == "First.\n\nSecond."


def test_chat_s_refusal_of_tools_points_to_responses(provider):
    assert "set `api: responses`" in outcome(react(provider, "chat", model="gpt-6-luna")).error
