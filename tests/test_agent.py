import asyncio
import gc
import os
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import agentspec
from tests.support import Call, Turn
from tests.support.agents import add, calling, events_of, outcome, react, results, scripted, user
from tests.support.project import wait_until


class Spy:
    name = "spy"

    def __init__(self, *answers):
        self.answers, self.seen = list(answers), []

    def run(self, messages, config):
        self.seen.append((messages, config))
        answer = self.answers.pop(0)
        if isinstance(answer, Exception):
            raise answer
        return answer


def test_single_mode_is_one_step_at_the_default_temperature():
    spy = Spy("hello")
    run = agentspec.create_agent(provider=spy, model="m", instructions="Be brief.").run("hi")
    [(messages, config)] = spy.seen
    assert (run.result, run.stats.number_of_steps, run.stats.tool_calls) == ("hello", 1, 0)
    assert (config.temperature, config["temperature"], config.model, config.tools) == (0.7, 0.7, "m", [])
    assert messages == [{"role": "system", "content": "Be brief."}, user("hi")]
    assert run.messages == [user("hi"), {"role": "assistant", "content": "hello"}]


@pytest.mark.parametrize(
    "call",
    [
        {"name": "add", "arguments": {"a": 1, "b": 2}},
        {"id": "x", "type": "function", "function": {"name": "add", "arguments": '{"a": 1, "b": 2}'}},
    ],
)
def test_a_custom_provider_calls_tools_and_reports_usage(call):
    usage = {"prompt_tokens": 5, "completion_tokens": 2}
    spy = Spy({"tool_calls": [call], "usage": usage}, {"content": "3", "usage": {"total_tokens": 4}})
    run = agentspec.create_react_agent(provider=spy, model="m", tools=[add]).run("hi")
    assert (results(run), run.stats.token_usage, run.stats.cost_usd) == (["3"], 11, None)
    assert spy.seen[0][1].tools[0]["description"] == "Add two numbers."


@pytest.mark.parametrize(("answer", "said"), [(KeyError("x"), "raised KeyError"), (7, "expected a string")])
def test_a_faulty_custom_provider_fails_the_run(answer, said):
    run = outcome(agentspec.create_agent(provider=Spy(answer), model="m"))
    assert (run.status, said in run.error) == ("failed", True)


def test_an_async_provider_is_named_by_its_entry_point(project):
    project.write(
        "echo.py",
        """
        class Echo:
            name = "echo"
            async def run(self, messages, config):
                return messages[-1]["content"].upper()
        """,
    )
    assert agentspec.load(project.spec(provider="echo:Echo", model="m")).run("hi").result == "HI"


def test_create_functions_get_a_spec_s_validation():
    with pytest.raises(agentspec.SpecError, match="did you mean 'temperature'"):
        agentspec.create_agent(provider="openai", model="m", temprature=1)
    with pytest.raises(agentspec.SpecError, match="single"):
        agentspec.create_agent(provider="openai", model="m", tools=[add])


@pytest.mark.parametrize("form", ["hi", [user("hi")], {"messages": [user("hi")]}, user("hi")])
def test_every_form_of_input_is_the_same_conversation(form):
    assert scripted(["a"]).run(form).messages[0] == user("hi")


@pytest.mark.parametrize(
    ("messages", "said"),
    [
        ([], "no user message"),
        ([user("a"), {"role": "assistant", "content": "b"}], "add a user message"),
        ([user("a"), {"role": "robot", "content": "b"}], r"\[1\].role: unknown role 'robot'"),
    ],
)
def test_unusable_messages_are_refused(messages, said):
    with pytest.raises(agentspec.InputError, match=said):
        scripted(["a"]).run(messages)


def test_a_script_restarts_for_a_new_conversation_and_goes_on_for_a_continued_one():
    agent = scripted(["one", "two"])
    first = agent.run("hi")
    second = agent.run([*first.messages, user("more")])
    assert (first.result, second.result, agent.run("hi").result) == ("one", "two", "one")
    assert (len(first.messages), second.stats.number_of_steps) == (2, 1)
    with pytest.raises(agentspec.RunError, match="ran out of replies") as raised:
        agent.run([*second.messages, user("again")])
    assert pickle.loads(pickle.dumps(raised.value)).run.status == "failed"


def test_variables_fill_only_their_own_placeholders_and_stay_with_the_record(provider):
    instructions = 'For {{ who }}: {"a": {{ other }}} costs $25 ${x}'
    agent = react(provider, "chat", instructions=instructions, variables={"who": {}})
    provider.script("a", "b")
    record = agent.run("hi", variables={"who": "{{ who }}\\1"}).to_dict()
    agent.run({**record, "messages": [*record["messages"], user("more")]})
    assert {r.system for r in provider.requests} == {'For {{ who }}\\1: {"a": {{ other }}} costs $25 ${x}'}
    with pytest.raises(agentspec.InputError, match="'who' of agent needs a value"):
        agent.run("hi")
    with pytest.raises(agentspec.InputError, match="no variable 'whom'; it declares who"):
        agent.run("hi", variables={"whom": "x"})


def test_a_stream_has_deltas_calls_results_and_last_the_run(provider, wire):
    provider.script(Turn(calls=[Call("add", {"a": 1})]), "It is one.")
    events = events_of(react(provider, wire, name="sums"))
    assert [event.type for event in events] == ["tool_call", "tool_result", *["text_delta"] * 3, "run"]
    assert "".join(event.text for event in events[2:-1]) == events[-1].run.result == "It is one."
    assert {event.agent for event in events} == {"sums"}


def test_a_stream_raises_after_the_event_of_a_failed_run():
    with pytest.raises(agentspec.RunError, match="ran out"):
        events_of(scripted(calling(("add", {"a": 1}))[:1], tools=[add]))


def test_leaving_a_stream_cancels_its_run():
    cancelled = []

    async def wait() -> None:
        try:
            await asyncio.Future()
        finally:
            cancelled.append(True)

    async def leave():
        async with scripted(calling(("wait", {})), tools=[wait]).stream("hi") as events:
            await anext(events)
        return list(cancelled)

    assert asyncio.run(leave()) == [True]


def test_threads_share_an_agent_without_mixing_conversations(provider, wire):
    provider.respond = lambda request: request.user_texts[0]
    agent = react(provider, wire)
    with ThreadPoolExecutor(8) as pool:
        answers = list(pool.map(lambda n: agent.run(str(n)).result, range(64)))
    assert answers == [str(n) for n in range(64)]
    assert provider.connections <= 8


def test_run_works_inside_a_running_loop():
    async def notebook_cell():
        return scripted(["a"]).run("hi").result

    assert asyncio.run(notebook_cell()) == "a"


def test_async_tools_run_on_the_caller_s_loop():
    async def where() -> int:
        return threading.get_ident()

    run = asyncio.run(scripted(calling(("where", {})), tools=[where]).arun("hi"))
    assert results(run) == [str(threading.get_ident())]


@pytest.mark.skipif(not os.path.isdir("/proc/self/fd"), reason="needs /proc")
def test_descriptors_do_not_pile_up_over_loops_or_agents(provider, wire):
    provider.respond = lambda request: "ok"
    agent = react(provider, wire)
    agent.run("hi")
    before = len(os.listdir("/proc/self/fd"))
    for _ in range(15):
        asyncio.run(agent.arun("hi"))
        react(provider, wire).run("hi")
    gc.collect()
    wait_until(lambda: len(os.listdir("/proc/self/fd")) <= before + 2, seconds=20)
    assert len(provider.requests) == 31
