"""Measure agentspec beside its peers, against a provider on loopback."""

import argparse
import importlib
import json
import os
import pkgutil
import platform
import sys
import tempfile
import time
from fnmatch import fnmatch
from pathlib import Path

from benchmarks import report
from benchmarks.environments import CACHE, FLOOR, REQUIREMENTS, ROOT, version
from benchmarks.harness import Bench, WrongAnswer, server, take_turns


def all_rows():
    """Any module here adds rows by having a list named `ROWS`."""
    names = [
        found.name for found in pkgutil.iter_modules([str(ROOT / "benchmarks")]) if found.name != "__main__"
    ]
    return [
        row for name in names for row in getattr(importlib.import_module(f"benchmarks.{name}"), "ROWS", ())
    ]


def parse_options(rows):
    listing = "rows:\n" + "\n".join(f"  {row.name:20}{row.title}" for row in rows)
    parser = argparse.ArgumentParser(
        "python -m benchmarks",
        description=__doc__,
        epilog=listing,
        formatter_class=argparse.RawTextHelpFormatter,
    )
    add = parser.add_argument
    add("rows", nargs="*", metavar="ROW", default=["*"], help="names, or patterns such as 'stream-*'")
    add("--python", default=sys.executable, help="the interpreter to measure on")
    add("--rounds", type=int, help="samples of each contender (default: 3 to 9, by row)")
    add(
        "--only",
        action="append",
        choices=[*REQUIREMENTS, FLOOR],
        metavar="NAME",
        help="a contender; may repeat",
    )
    add("--all-peers", action="store_true", help="also in the rows that have only Agno")
    add(
        "--output",
        type=Path,
        default=CACHE,
        metavar="DIR",
        help="for results.md, .json and .svg (%(default)s)",
    )
    options = parser.parse_args()
    for pattern in options.rows:
        if not any(fnmatch(row.name, pattern) for row in rows):
            parser.error(f"no row matches {pattern!r}; --help lists them")
    options.rows = [row for row in rows if any(fnmatch(row.name, pattern) for pattern in options.rows)]
    return options


def measure(row, provider, options):
    with tempfile.TemporaryDirectory() as folder:
        try:
            contenders = row.prepare(Bench(Path(folder), provider, options.python, options.all_peers))
        except WrongAnswer as error:
            return {}, {"set-up": str(error)}
        chosen = {name: sample for name, sample in contenders.items() if name in (options.only or contenders)}
        return take_turns(chosen, options.rounds or row.rounds)


def main():
    options = parse_options(all_rows())
    lines, failed = [], []
    with server(sys.executable, "-m", "benchmarks.provider") as provider:
        url = provider.stdout.readline().strip()
        for row in options.rows:
            began = time.monotonic()
            samples, failures = measure(row, url, options)
            lines += [report.summarise(row, *pair) for pair in samples.items()]
            print(f"{row.name}: {time.monotonic() - began:.0f} s", file=sys.stderr)
            for name, why in failures.items():
                failed.append(f"{row.name} ({name})")
                print(f"{failed[-1]} failed: {why}", file=sys.stderr)
    machine = f"{version(options.python)}; {platform.system()} {platform.machine()}, {os.cpu_count()} cores"
    markdown = f"{report.table(lines)}\n{machine}\n" + (f"\nFailed: {', '.join(failed)}\n" if failed else "")
    record = json.dumps({"machine": machine, "results": lines, "failed": failed}, indent=1)
    options.output.mkdir(parents=True, exist_ok=True)
    for suffix, text in {"md": markdown, "json": record, "svg": report.chart(lines)}.items():
        (options.output / f"results.{suffix}").write_text(text, encoding="utf-8")
    print(markdown)
    print(f"Written to {options.output}/results.{{md,json,svg}}", file=sys.stderr)
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
