import pytest

import agentspec
from tests.support import Call, Turn
from tests.support.agents import results
from tests.support.project import ROOT

SPECS = ROOT / "specs"


@pytest.fixture
def currency(provider, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", provider.base_url("chat"))
    monkeypatch.setenv("OPENAI_API_KEY", "test-key")
    return agentspec.load(SPECS / "currency.yaml")


def test_a_hundred_dollars_are_ninety_euros(currency, provider):
    provider.script(
        Turn(calls=[Call("convert_currency", {"amount": 100, "from": "USD", "to": "EUR"})]), "90 EUR"
    )
    assert results(currency.run("100 USD in EUR?")) == ["90"]


def test_a_result_goes_back_under_the_id_of_its_call(currency, provider):
    call = Call("convert_currency", {"amount": 10, "from": "EUR", "to": "USD"}, id="c1")
    provider.script(Turn(calls=[call]), "11.11 USD")
    assert currency.run("10 EUR in USD?").result == "11.11 USD"
    assert provider.requests[1].results == [("c1", "11.11")]


def test_a_negative_amount_is_refused_when_invoked_directly(currency):
    convert = currency.tools["convert_currency"]
    assert convert.invoke({"amount": 100, "from": "USD", "to": "EUR"}) == 90
    with pytest.raises(agentspec.ArgumentError, match="amount: -1"):
        convert.invoke({"amount": -1, "from": "USD", "to": "EUR"})


def test_an_unknown_currency_reaches_the_model_as_an_error(currency, provider):
    provider.script(
        Turn(calls=[Call("convert_currency", {"amount": 1, "from": "JPY", "to": "USD"})]), "No yen."
    )
    run = currency.run("1 JPY in USD?")
    assert (run.status, run.result, run.stats.errors) == ("completed", "No yen.", 1)
    assert provider.requests[1].results[0][1].startswith("error: invalid arguments: from: 'JPY'")


def test_the_demo_runs_without_a_key_and_says_that_it_is_scripted(project):
    done = project.run("run", SPECS / "demo.yaml", SPECS / "demo.messages.json")
    assert (done.returncode, "scripted" in done.stdout) == (0, True)
    assert "← convert_currency: 11.11" in done.stderr


@pytest.mark.parametrize("name", ["weather", "summariser", "currency"])
def test_a_strict_provider_accepts_the_example(name, project, provider):
    provider.script("fine")
    env = {"OPENAI_BASE_URL": provider.base_url("chat"), "ANTHROPIC_BASE_URL": provider.url}
    env |= {"OPENAI_API_KEY": "test-key", "ANTHROPIC_API_KEY": "test-key"}
    done = project.run("run", SPECS / f"{name}.yaml", SPECS / f"{name}.messages.json", "--quiet", env=env)
    assert (done.stdout, done.stderr, provider.refusals) == ("fine\n", "", [])
