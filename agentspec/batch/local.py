"""Running rows in this process."""

import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from agentspec.agent import Agent
from agentspec.batch.options import DEFAULT_CONCURRENCY
from agentspec.batch.worker import Job, Outcome, attempt
from agentspec.core.errors import InputError

# For our own files, MCP servers' pipes and idle connections.
_SPARE_FILES = 64

if sys.platform == "win32":

    def _allow_open_files(rows: int) -> None:
        """Sockets do not count as files here."""
else:
    import resource

    def _allow_open_files(rows: int) -> None:
        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        if hard != resource.RLIM_INFINITY and hard < rows + _SPARE_FILES:
            raise InputError(
                f"{rows:,} rows in flight need more open files than the {hard:,} that this process may have; "
                "lower --concurrency, or raise `ulimit -Hn`"
            )
        # A row may also hold connections to a fallback, a sub-agent's model and whatever its tools use.
        for wanted in (rows + _SPARE_FILES, hard, 4 * rows + 1024):
            if 0 <= soft < wanted <= 4 * rows + 1024:
                with suppress(ValueError, OSError):
                    resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


class ThisProcess:
    def __init__(self, agent: Agent, concurrency: int | None) -> None:
        self._agent, self.concurrency = agent, concurrency or DEFAULT_CONCURRENCY

    @asynccontextmanager
    async def started(self) -> AsyncIterator[None]:
        _allow_open_files(self.concurrency)
        async with self._agent:
            await self._agent.connect()
            yield

    async def attempt(self, job: Job) -> Outcome:
        return await attempt(self._agent, job)
