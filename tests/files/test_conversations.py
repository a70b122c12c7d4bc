import json

import pytest
from click.testing import CliRunner

from agentspec.cli.main import cli
from tests.support.agents import user

CLEAN = [user("Grüße?"), {"role": "assistant", "content": "no"}, user("2025-03-01")]
JSON = json.dumps(CLEAN, ensure_ascii=False, indent=1)
LINES = "".join(json.dumps(message, ensure_ascii=False) + "\n" for message in CLEAN)
YAML = (
    "- role: user\n  content: Grüße?\n- {role: assistant, content: no}\n- role: user\n  content: 2025-03-01\n"
)
CALL = {"id": "c1", "type": "function", "function": {"name": "add", "arguments": '{"a": 1}'}}
EXCHANGE = [
    {"role": "system", "content": "Be brief."},
    user("hi"),
    {"role": "assistant", "content": "Adding.", "tool_calls": [CALL]},
    {"role": "tool", "tool_call_id": "c1", "content": "1"},
]


@pytest.fixture
def run(project):
    spec = project.spec(provider="scripted", replies=["ok"])

    def invoke(name, content, *more):
        return CliRunner().invoke(cli, ["run", str(spec), str(project.write(name, content)), "--json", *more])

    return invoke


def read(done):
    assert done.exit_code == 0, done.stderr
    return json.loads(done.stdout)["messages"][:-1]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("m.json", JSON),
        ("m.json", f'{{"model": "any", "messages": {JSON}}}'),
        ("m.jsonl", "\n" + LINES.replace("\n", "\n\n")),
        ("m.txt", LINES),
        ("M.JSON", JSON.replace('"user"', '"Human"').replace("assistant", "AI").replace("role", "Role")),
        ("m.yaml", YAML),
        ("m", f"messages:\n{YAML}"),
    ],
    ids=["list", "object", "lines", "unnamed lines", "other words", "yaml", "unnamed yaml"],
)
def test_every_form_reads_as_the_clean_file(run, name, text, encoding, newline):
    assert read(run(name, text.replace("\n", newline).encode(encoding))) == CLEAN


SAVED = {
    "anthropic": {
        "system": [{"type": "text", "text": "Be brief.", "cache_control": {"type": "ephemeral"}}],
        "messages": [
            user("hi"),
            {
                "role": "assistant",
                "content": [
                    {"type": "text", "text": "Adding."},
                    {"type": "tool_use", "id": "c1", "name": "add", "input": {"a": 1}},
                ],
            },
            user([{"type": "tool_result", "tool_use_id": "c1", "content": [{"type": "text", "text": "1"}]}]),
        ],
    },
    "responses": {
        "instructions": "Be brief.",
        "input": [
            user("hi"),
            {"type": "reasoning", "id": "rs_1", "summary": []},
            {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Adding."}]},
            {"type": "function_call", "id": "fc_1", "call_id": "c1", "name": "add", "arguments": '{"a": 1}'},
            {"type": "function_call_output", "call_id": "c1", "output": "1"},
        ],
    },
    "chat": [
        {"role": "developer", "content": "Be brief."},
        user("hi"),
        {**EXCHANGE[2], "refusal": None, "function_call": None, "annotations": []},
        EXCHANGE[3],
    ],
}


@pytest.mark.parametrize("api", SAVED)
def test_a_history_saved_from_an_api_loads_as_it_is(run, api):
    assert read(run("m.json", SAVED[api])) == EXCHANGE


@pytest.mark.parametrize(
    ("name", "text", "said"),
    [
        ("m.json", JSON.replace("assistant", "robot"), "m.json:7:11: error: unknown role 'robot'"),
        (
            "m.jsonl",
            LINES.replace('"content": "no"', '"text": "no"'),
            "m.jsonl:2:1: error: this message has no 'content'",
        ),
        ("m.yaml", YAML.replace("assistant", "robot"), "m.yaml:3:10: error: unknown role 'robot'"),
        ("m.json", JSON.replace('"no"', "no"), "m.json:8:14: error: this is not valid JSON: expecting value"),
        (
            "m.json",
            JSON.replace('"no"', '"no", "content": "yes"'),
            "m.json:6:2: error: this object has the key 'content' twice",
        ),
        ("m.json", JSON.replace('"no"', "NaN"), "m.json:8:14: error: NaN is not a JSON number"),
        (
            "m.json",
            json.dumps([EXCHANGE[3]]),
            "m.json:1:2: error: this tool result follows no unanswered call",
        ),
        ("m.json", json.dumps([user([{"type": "image_url", "image_url": "file:///a.png"}])]), "--attach"),
        ("m.json", JSON.encode("cp1252"), "m.json:4: this is not UTF-8 text"),
        ("m.json", " \n", "m.json: this is empty"),
        ("m.json", "[" * 10_000 + "]" * 10_000, "more than 128 levels"),
        ("m.json", "[" * 500 + "]" * 500, "more than 128 levels"),
        ("m.json", '{"format": 2, "status": "completed"}', "m.json:1:12: error: this record has format 2"),
        ("m.txt", "Just some words.", "holds plain text, not messages"),
        ("m.yaml", "provider: openai", "is a spec, not a message file"),
    ],
    ids=range(15),
)
def test_a_bad_file_is_reported_with_its_place(run, name, text, said):
    done = run(name, text)
    assert (done.exit_code, said in done.stderr) == (2, True), done.stderr


def test_a_file_past_the_size_limit_is_refused(project):
    with project.write("m.json", "").open("wb") as file:
        file.truncate(2**32)
    done = project.run("run", project.spec(provider="scripted", replies=["ok"]), "m.json")
    assert (done.returncode, "larger than the limit of 128 MB" in done.stderr) == (2, True)


def test_a_history_of_twenty_megabytes(project, provider):
    provider.script("ok")
    project.write(
        "m.json", [{"role": role, "content": "word " * 2000} for role in ["assistant", "user"] * 1000]
    )
    done = project.run("run", project.spec(**provider.spec("chat")), "m.json", "--save", "run.json")
    assert (
        done.stdout,
        len(provider.requests[0].history),
        len(project.read_json("run.json")["messages"]),
    ) == ("ok\n", 2000, 2001)


def test_attachments_reach_every_wire_in_its_own_form(project, provider, wire):
    files = {
        "photo.jpg": b"\x89PNG\r\n\x1a\nreally a PNG",
        "paper.pdf": b"%PDF-1.7",
        "notes.txt": "\ufeffGrüße".encode(),
    }
    attach = [word for name, data in files.items() for word in ("--attach", project.write(name, data))]
    provider.script("ok")
    assert project.run("run", project.spec(**provider.spec(wire)), "-m", "See?", *attach).stdout == "ok\n"
    [message] = provider.requests[0].history
    kinds = {
        "messages": ["image", "document"],
        "responses": ["input_image", "input_file"],
        "chat": ["image_url", "file"],
    }
    assert [part["type"] for part in message["content"][1:3]] == kinds[wire]
    assert "image/png" in str(message["content"][1]) and "JVBERi0xLjc=" in str(message["content"][2])
    assert provider.requests[0].user_texts == ["See?", '<file name="notes.txt">\nGrüße\n</file>']


def test_an_attachment_of_another_kind_is_refused(run, project):
    done = run("m.json", CLEAN, "--attach", str(project.write("a.zip", b"PK\x03\x04\0\0")))
    assert (done.exit_code, "a.zip: only PNG" in done.stderr) == (2, True)


def test_text_that_looks_like_a_number_stays_as_typed(run):
    done = run("m.yaml", "messages:\n- {role: user, content: 1.10}\n- {role: user, content: 007}\n")
    assert [message["content"] for message in json.loads(done.stdout)["messages"][:2]] == ["1.10", "007"]
