"""One script for each contender, run in its own environment and in a folder that has `weather.py`.

A script's `build(work, base_url)` gives its ways to answer a prompt: `run`, `arun`, and `stream`, which
yields pieces of text. Each imports only the SDK that it needs, as an application would.
"""
