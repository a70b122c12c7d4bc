"""Rows that work on a repository of specs: validate, diff and test."""

import re
from functools import partial
from xml.etree import ElementTree

from benchmarks.environments import FLOOR, OURS
from benchmarks.harness import Row, expect
from benchmarks.work import Work, prompt

_PEERS = ("check-jsonschema", "check-jsonschema+C")
_SPEC = """\
provider: anthropic
model: claude-haiku-4-5
description: Support desk {n}
instructions: |
  You answer questions for desk {n}.
  Look things up before you answer, and keep to {n} words more than you need.
limits:
  max_steps: {steps}
tools:
"""
_TOOL = """\
  - name: {name}
    entrypoint: desks.group_{group}:{name}
    description: Works on the records of desk {n}
    parameters:
      type: object
      properties:
        {verb}_key_{n}: {{type: string, minLength: 1, description: A key at desk {n}}}
        count: {{type: integer, minimum: 1, maximum: {most}, default: 1}}
        region: {{enum: [north-{n}, south-{n}, {verb}]}}
      required: [{verb}_key_{n}]
"""
_FUNCTION = """\
def {name}({verb}_key_{n}: str, count: int = 1, region: str = "{verb}") -> str:
    return f"{{count}} of {{{verb}_key_{n}}} in {{region}}"
"""
_SCRIPTED_CASE = """\
cases:
  - name: finds a record
    messages: Find k{n}
    replies:
      - tool_calls: [{{name: find_{n}, arguments: {{find_key_{n}: k{n}}}}}]
      - Found k{n}.
    stubs: {{find_{n}: here}}
    expect:
      result: {{contains: k{n}}}
      tool_calls: [{{name: find_{n}}}]
"""
_RECORDED_CASE = """\
  - name: ticket {n}
    messages: {prompt}
    expect:
      result: {{equals: "{answer}"}}
"""


def _write_specs(bench, count, folder="specs"):
    """No two specs share a schema or a function, so that nothing is won by caching."""
    bench.write("pyproject.toml", "")
    specs, modules = {}, {}
    for n in range(count):
        holes = {"n": n, "group": n // 10, "most": n + 10}
        tools = [holes | {"verb": verb, "name": f"{verb}_{n}"} for verb in ("find", "update", "close")]
        path = f"{folder}/desk-{n:04}.yaml"
        specs[path] = _SPEC.format(n=n, steps=5 + n % 20) + "".join(map(_TOOL.format_map, tools))
        modules.setdefault(f"desks/group_{n // 10}.py", []).extend(map(_FUNCTION.format_map, tools))
    for path, text in (specs | {path: "\n\n".join(parts) for path, parts in modules.items()}).items():
        bench.write(path, text)
    return specs


def _validate(count, bench):
    specs = _write_specs(bench, count)
    # Among many, the last has a fault: whoever finds it, and no other, has read them all.
    faulty = list(specs)[1:][-1:]
    for path in faulty:
        bench.write(path, specs[path] + "temprature: 0\n")
    bench.write("schema.json", bench.agentspec("schema").output)

    def check(contender, program, *arguments):
        done = bench.run(bench.program(contender, program), *arguments, *specs, status=len(faulty))
        expect(set(re.findall(r"specs/desk-\d+\.yaml", done.output)), set(faulty))
        return done.times()

    def parse():
        done = bench.run(bench.program(FLOOR), "-m", "benchmarks.contenders.bare_parsers", *specs)
        expect(int(done.output), 3 * count)
        return done.times()

    return {
        OURS: partial(check, OURS, "agentspec", "validate", "--format", "json"),
        **{name: partial(check, name, "check-jsonschema", "--schemafile", "schema.json") for name in _PEERS},
        FLOOR: parse,
    }


def _diff(bench):
    _write_specs(bench, 1000, "old")
    changed = list(_write_specs(bench, 1000, "new").items())[::10]
    for path, text in changed:
        bench.write(path, text.replace("Look things up", "Ask a colleague"))

    def sample():
        done = bench.agentspec("diff", "old", "new")
        expect(sorted(set(re.findall(r"desk-\d{4}", done.output))), [path[4:-5] for path, _ in changed])
        return done.times()

    return {OURS: sample}


def _test(bench, path, cases):
    done = bench.agentspec("test", path, "--junit", "junit.xml")
    expect(len(ElementTree.parse(bench.folder / "junit.xml").findall(".//testcase")), cases)
    return done.times()


def _scripted_tests(bench):
    for n, path in enumerate(_write_specs(bench, 1000)):
        bench.write(path.replace(".yaml", ".test.yaml"), _SCRIPTED_CASE.format(n=n))
    return {OURS: partial(_test, bench, "specs", 1000)}


def _replay(count, bench):
    work = Work()
    bench.write_agent(work)
    cases = (_RECORDED_CASE.format(n=n, prompt=prompt(n), answer=work.answer(n)) for n in range(count))
    bench.write("agent.test.yaml", "cases:\n" + "".join(cases))
    bench.agentspec("test", "agent.test.yaml", "--record")
    return {OURS: partial(_test, bench, "agent.test.yaml", count)}


ROWS = [
    Row("validate-1000", "Validate 1,000 specs of 3 tools", partial(_validate, 1000)),
    Row("validate-1", "Validate 1 spec", partial(_validate, 1), rounds=9),
    Row("diff-1000", "Diff 1,000 specs, 100 changed", _diff),
    Row("test-1000", "Test 1,000 specs, 1 scripted case each", _scripted_tests),
    Row("replay-1000", "Replay 1,000 recorded cases", partial(_replay, 1000)),
    Row("replay-1", "Replay 1 recorded case", partial(_replay, 1), rounds=5),
]
