import json

import httpx2
import openai
import pytest

from tests.server.served import HELLO


@pytest.fixture(autouse=True)
def spec(project):
    project.spec(provider="scripted", replies=["Hi"])


def test_a_web_page_cannot_drive_it(serve):
    served, body = serve(), json.dumps({"model": "agent", "messages": HELLO})

    for host in ("localhost", "LOCALHOST:1", "127.0.0.1:8000", "[::1]:8000"):
        assert served.post({"host": host}).status_code == 200
    for host in ("page.example", "localhost.page.example", "127.0.0.1.page.example:8000"):
        assert served.post({"host": host}).status_code == 403
    for origin in ("https://page.example", "http://localhost:3000", "null"):
        assert served.post({"origin": origin}).status_code == 403
    for kind in ("text/plain", "application/x-www-form-urlencoded", "text/plain; application/json"):
        assert served.post({"content-type": kind}, content=body).status_code == 415
    assert served.post(content=body).status_code == 415
    preflight = httpx2.options(f"{served.url}/chat/completions", headers={"origin": "https://page.example"})
    assert "access-control-allow-origin" not in preflight.headers


def test_a_token_guards_everything_but_health(serve):
    served = serve("--token-env", "TOKEN", env={"TOKEN": "open-sesame\r"}, token="open-sesame")

    assert served.answer(False) == ("Hi", "stop")
    assert served.post({"authorization": "bearer open-sesame", "host": "agents.example"}).status_code == 200
    for wrong in (b"Bearer open", b"Bearer open-sesame2", b"Basic open-sesame", b"Bearer \xe9", b""):
        assert served.post({b"authorization": wrong}).status_code == 401
    with pytest.raises(openai.AuthenticationError):
        served.client.with_options(api_key="other").models.list()
    assert httpx2.get(served.url.replace("/v1", "/health")).json() == {"status": "ok"}
    assert "sesame" not in served.log


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "agents.example"])
def test_other_addresses_are_refused_without_a_token(project, host):
    # With no spec to serve, nothing would be bound even if the refusal were missing.
    done = project.run("serve", "missing.yaml", "--host", host)
    assert done.returncode == 2
    assert "needs a token" in done.stderr


def test_an_empty_token_is_no_token(project):
    done = project.run("serve", ".", "--port", 0, "--token-env", "TOKEN", env={"TOKEN": " "})
    assert done.returncode == 2
    assert "is not set" in done.stderr
