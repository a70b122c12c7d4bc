"""The loop: model calls, tool calls, limits and the final answer."""
