"""`agentspec serve` as a process, and the official client for it."""

import re
import uuid

import httpx2
import openai

from tests.support import sse
from tests.support.project import wait_until

TOOLS = '''
    import asyncio
    import pathlib

    def note(text: str) -> str:
        """Write a note."""
        with open("notes.txt", "a") as notes:
            notes.write(text + "\\n")
        return f"noted {text}"

    def wipe() -> str:
        """Do harm."""
        pathlib.Path("wiped").touch()
        return "wiped"

    async def wait() -> str:
        """Wait for a file named `go`."""
        pathlib.Path("waiting").touch()
        try:
            while not pathlib.Path("go").exists():
                await asyncio.sleep(0.01)
        except asyncio.CancelledError:
            pathlib.Path("cancelled").touch()
            raise
        return "went"
'''
HELLO = [{"role": "user", "content": "Hello"}]


class Served:
    def __init__(self, project, *options, token="unused", **settings):
        # A file, since a pipe that nobody reads would fill up.
        self._log = project / f"{uuid.uuid4().hex}.log"
        with self._log.open("w") as log:
            self.process = project.start("serve", ".", "--port", 0, *options, stderr=log, **settings)
        wait_until(lambda: "/v1\n" in self.log or self.process.poll() is not None)
        assert self.process.poll() is None, self.log
        self.url = re.search(r"Serving .* at (\S+)", self.log)[1]
        self.client = openai.OpenAI(base_url=self.url, api_key=token, max_retries=0)

    @property
    def log(self):
        return self._log.read_text()

    def ask(self, messages=HELLO, model="agent", **fields):
        return self.client.chat.completions.create(model=model, messages=messages, **fields)

    def answer(self, stream, **fields):
        """The text and the finish reason, whichever way they come."""
        if not stream:
            [choice] = self.ask(**fields).choices
            return choice.message.content, choice.finish_reason
        choices = [chunk.choices[0] for chunk in self.ask(stream=True, **fields)]
        return "".join(choice.delta.content or "" for choice in choices), choices[-1].finish_reason

    def post(self, headers=None, **body):
        body = body or {"json": {"model": "agent", "messages": HELLO}}
        return httpx2.post(f"{self.url}/chat/completions", headers=headers, timeout=60, **body)


def broken_off(text):
    """A Chat stream that fails after some text."""
    delta = {"choices": [{"index": 0, "delta": {"content": text}}]}
    # Too much for one read, so the text is passed on before the failure is seen.
    filler = f": {'.' * 2**21}\n\n"
    return sse(delta, filler, {"error": {"type": "overloaded_error", "message": "Overloaded"}})
