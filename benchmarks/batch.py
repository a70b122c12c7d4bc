"""Rows for `agentspec batch`. Its figures are those of the whole command, with results on disk."""

import json
from functools import partial

from benchmarks.environments import OURS
from benchmarks.harness import MEMORY, RATE, Row, expect
from benchmarks.runs import IN_FLIGHT, contest, rate_and_memory
from benchmarks.work import prompt


def batch(bench, work, rows):
    results = bench.folder / "results.jsonl"
    results.unlink(missing_ok=True)
    bench.write("rows.jsonl", "".join(f"{json.dumps({'messages': prompt(n)})}\n" for n in range(1, rows + 1)))
    done = bench.agentspec(
        "batch", "agent.yaml", "rows.jsonl", "-o", results, "--concurrency", work.in_flight
    )
    with results.open("rb") as lines:
        answers = sorted((record["id"], record["result"]) for record in map(json.loads, lines))
    expect(answers, [(n, work.answer(n)) for n in range(1, rows + 1)])
    return {RATE: rows / done.seconds, MEMORY: done.megabytes}


def _beside_peers(bench, name, work):
    """Peers are timed without their start-up, and keep no results."""
    return batch(bench, work, 10_000) if name == OURS else rate_and_memory(bench, name, work)


def _alone(rows):
    def prepare(bench):
        bench.write_agent(IN_FLIGHT)
        return {OURS: partial(batch, bench, IN_FLIGHT, rows)}

    return prepare


ROWS = [
    Row("batch-10k", "Batch of 10,000 rows, 500 in flight", contest(_beside_peers, IN_FLIGHT, wide=True)),
    Row("batch-100k", "Batch of 100,000 rows, 500 in flight", _alone(100_000), 1),
]
