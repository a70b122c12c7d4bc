"""Puts a contender through its work, checks every answer, and prints what it took."""

import asyncio
import json
import sys
import time

from benchmarks.work import Work, prompt


def drive(build):
    work = Work(*json.loads(sys.argv[2]))
    if not work.warm_up:
        # anthropic imports aiohttp wherever it is installed, and a script for one run would do without it.
        sys.modules.setdefault("aiohttp", None)
    ask = build(work, work.base_url(sys.argv[1]))[work.api]
    warm_up, timed = _Runs(work, work.warm_up, 0), _Runs(work, work.runs, work.seconds)
    if work.api == "run":
        for runs in (warm_up, timed):
            for ticket in runs:
                runs.check(ticket, ask(prompt(ticket)))
    else:
        asyncio.run(_run_async(work, ask, warm_up, timed))
    print(json.dumps(timed.figures))


async def _run_async(work, ask, *phases):
    async def answer(text):
        return await ask(text) if work.api == "arun" else "".join([piece async for piece in ask(text)])

    async def worker(runs, tickets):
        for ticket in tickets:
            runs.check(ticket, await answer(prompt(ticket)))

    for runs in phases:
        tickets = iter(runs)
        await asyncio.gather(*(worker(runs, tickets) for _ in range(work.in_flight)))


class _Runs:
    """Hands out tickets until there have been enough runs, for long enough."""

    def __init__(self, work, count, seconds):
        self.work, self.count, self.seconds = work, count, seconds
        self.started = 0

    def __iter__(self):
        self.began, self.cpu_began = time.perf_counter(), time.process_time()
        while self.started < self.count or time.perf_counter() - self.began < self.seconds:
            self.started += 1
            yield self.started

    def check(self, ticket, answer):
        if answer != self.work.answer(ticket):
            raise AssertionError(f"wanted {self.work.answer(ticket)!r:.200}, got {answer!r:.200}")
        self.figures = {
            "cpu_ms_per_run": 1000 * (time.process_time() - self.cpu_began) / self.started,
            "runs_per_second": self.started / (time.perf_counter() - self.began),
        }
