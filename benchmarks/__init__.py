"""Measures agentspec beside its peers. Run `python -m benchmarks --help`."""
