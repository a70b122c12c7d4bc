import asyncio
import json
import os
import subprocess
import sys
import textwrap

import mcp
import pytest

from tests.server.served import TOOLS, Served
from tests.support import Call, Failure, Turn
from tests.support.project import COMMAND

CAPTURE = {"OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT": "true"}
KEY = "sk-test-0123456789abcdef"
TRACE, PARENT = "0af7651916cd43dd8448eb211c80319c", "b7ad6b7169203331"
SIMPLE = [("invoke_agent agent", ["chat scripted"])]


@pytest.fixture(autouse=True)
def simple_agent(project):
    project.write("helpers.py", TOOLS)
    project.spec(provider="scripted", replies=["Hi"])


def python(project, source, env=None):
    command = [sys.executable, "-c", textwrap.dedent(source)]
    done = subprocess.run(
        command, cwd=project.folder, env=os.environ | (env or {}), capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done


def test_a_sub_agents_spans_nest_under_its_call(project, provider, collector):
    call = {"tool_calls": [{"name": "note", "arguments": {"text": "x"}}]}
    project.spec("inner.yaml", provider="scripted", tools=["helpers:note"], replies=[call, "Noted"])
    project.spec(**provider.spec("messages"), sub_agents=["inner.yaml"])
    provider.script(
        Turn(calls=[Call("inner", {"task": "Note"}, id="toolu_1")]), Turn("Done", cached_tokens=4)
    )

    assert project.run("run", "agent.yaml", "-m", "Go", env=collector.env).stdout == "Done\n"

    inner = ("invoke_agent inner", ["chat scripted", "execute_tool note", "chat scripted"])
    chat = "chat claude-haiku-4-5"
    assert collector.tree() == [("invoke_agent agent", [chat, ("execute_tool inner", [inner]), chat])]
    assert len({span.trace for span in collector.spans}) == 1
    assert collector.services == {"agentspec"}
    assert collector.named(chat)[1].attributes == {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": "anthropic",
        "gen_ai.request.model": "claude-haiku-4-5",
        "gen_ai.response.finish_reasons": ["stop"],
        "gen_ai.usage.input_tokens": 10,
        "gen_ai.usage.output_tokens": 5,
        "gen_ai.usage.cache_read.input_tokens": 4,
        "server.address": "127.0.0.1",
        "server.port": int(provider.url.rpartition(":")[2]),
    }
    assert collector.named("execute_tool inner")[0].attributes["gen_ai.tool.call.id"] == "toolu_1"
    run = collector.named("invoke_agent agent")[0].attributes
    assert (run["agentspec.run.status"], run["gen_ai.usage.input_tokens"]) == ("completed", 20)


@pytest.mark.parametrize("captures", [False, True])
def test_failures_are_marked_text_is_opt_in_and_keys_stay_out(project, provider, collector, captures):
    project.write("bad.py", f'def fail(text: str):\n    """Fail."""\n    raise ValueError(text + " {KEY}")')
    project.spec(**provider.spec("chat"), api_key_env="KEY", instructions="private rules", tools=["bad:fail"])
    provider.script(
        Failure(503, f"private echo of {KEY}", headers={"retry-after": "0"}),
        Turn("private remark", [Call("fail", {"text": "private argument"}), Call("nothing")]),
        Failure(400, f"private echo of {KEY}"),
    )
    env = collector.env | {"KEY": KEY} | (CAPTURE if captures else {})

    assert project.run("run", "agent.yaml", "-m", f"private question {KEY}", env=env).returncode == 1

    assert [(span.name, span.attributes["error.type"]) for span in collector.spans if span.failed] == [
        ("chat local-model", "unavailable"),
        ("execute_tool nothing", "not_run"),
        ("execute_tool fail", "ValueError"),
        ("chat local-model", "rejected"),
        ("invoke_agent agent", "rejected"),
    ]
    assert KEY.encode() not in collector.received
    assert (b"private" in collector.received) == captures
    if captures:
        chat = collector.named("chat local-model")[1].attributes
        question = {"role": "user", "parts": [{"type": "text", "content": "private question [hidden]"}]}
        assert json.loads(chat["gen_ai.input.messages"]) == [question]
        assert json.loads(chat["gen_ai.output.messages"])[0]["parts"][1]["name"] == "fail"


def test_serve_joins_the_clients_trace_and_flushes_on_sigterm(project, collector):
    served = Served(
        project, env=collector.env | {"OTEL_BSP_SCHEDULE_DELAY": "600000", "OTEL_SERVICE_NAME": "desk"}
    )
    with served.client:
        served.answer(True, extra_headers={"traceparent": f"00-{TRACE}-{PARENT}-01"})
        served.answer(False, extra_headers={"traceparent": "nonsense"})
    served.process.terminate()
    served.process.wait(60)

    assert collector.tree(PARENT) == collector.tree() == SIMPLE
    assert [span.trace == TRACE for span in collector.spans] == [True, True, False, False]
    assert collector.services == {"desk"}


def test_mcp_joins_the_clients_trace(project, collector):
    async def call():
        server = mcp.StdioServerParameters(
            command=COMMAND[0], args=[*COMMAND[1:], "mcp", "."], cwd=project.folder, env=collector.env
        )
        async with mcp.Client(server) as client:
            await client.call_tool("agent", {"task": "Go"}, meta={"traceparent": f"00-{TRACE}-{PARENT}-01"})

    asyncio.run(call())
    assert collector.tree(PARENT) == [("tools/call agent", SIMPLE)]


def test_from_python(project, collector):
    python(project, "import agentspec; agentspec.load('agent.yaml').run('Go')", collector.env)
    assert collector.tree() == SIMPLE


def test_an_applications_own_provider_gets_the_spans_under_its_own(project, collector):
    source = """
        import agentspec
        from opentelemetry import trace
        from opentelemetry.sdk.trace import TracerProvider
        from opentelemetry.sdk.trace.export import SimpleSpanProcessor
        from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter

        agent = agentspec.load("agent.yaml")
        provider = TracerProvider()
        provider.add_span_processor(SimpleSpanProcessor(OTLPSpanExporter("%s/v1/traces")))
        trace.set_tracer_provider(provider)
        with trace.get_tracer("shop").start_as_current_span("checkout"):
            agent.run("Go")
    """
    python(project, source % collector.env["OTEL_EXPORTER_OTLP_ENDPOINT"])
    assert collector.tree() == [("checkout", SIMPLE)]


@pytest.mark.parametrize("off", [None, {"OTEL_SDK_DISABLED": "TRUE"}, {"OTEL_TRACES_EXPORTER": "none"}])
def test_nothing_is_imported_when_it_is_off(project, collector, off):
    source = (
        "import agentspec, sys; agentspec.load('agent.yaml').run('Go'); print('opentelemetry' in sys.modules)"
    )
    assert python(project, source, off and collector.env | off).stdout == "False\n"


def test_without_the_extra_the_run_goes_on_with_a_warning(project, collector):
    source = """
        import agentspec, sys
        sys.modules["opentelemetry.sdk"] = None
        print(agentspec.load("agent.yaml").run("Go").result)
    """
    done = python(project, source, collector.env)
    assert done.stdout == "Hi\n"
    assert "install agentspec[otel]" in done.stderr


def test_the_console_exporter_leaves_stdout_to_the_answer(project, collector):
    done = project.run("run", "agent.yaml", "-m", "Go", env={"OTEL_TRACES_EXPORTER": "console"})
    assert done.stdout == "Hi\n"
    assert '"name": "invoke_agent agent"' in done.stderr
