"""A user's folder, and the real command run inside it."""

import json
import os
import subprocess
import sys
import textwrap
import time
from pathlib import Path

ROOT = Path(__file__).parents[2]
COMMAND = [sys.executable, "-P", "-m", "agentspec"]


class Project:
    def __init__(self, folder):
        self.folder = folder
        self._started = []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in self._started:
            with process:
                process.kill()

    def __truediv__(self, name):
        return self.folder / name

    def write(self, name, content):
        """Text is dedented, bytes go as they are, and anything else is written as JSON, which is YAML too."""
        path = self / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if not isinstance(content, bytes):
            text = textwrap.dedent(content) if isinstance(content, str) else json.dumps(content, indent=1)
            content = text.encode()
        path.write_bytes(content)
        return path

    def spec(self, name="agent.yaml", /, **keys):
        return self.write(name, keys)

    def read_json(self, name):
        return json.loads((self / name).read_bytes())

    def start(self, *arguments, env=None, **options):
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        process = subprocess.Popen(
            [*COMMAND, *map(str, arguments)],
            cwd=self.folder,
            env=os.environ | (env or {}),
            **{**pipes, "encoding": "utf-8", **options},
        )
        self._started.append(process)
        return process

    def run(self, *arguments, input="", env=None):
        process = self.start(*arguments, env=env, stdin=subprocess.PIPE)
        stdout, stderr = process.communicate(input, timeout=120)
        assert "Traceback" not in stderr, stderr
        return subprocess.CompletedProcess(arguments, process.returncode, stdout, stderr)


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.01)
    return value
