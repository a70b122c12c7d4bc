"""Agents behind an OpenAI-compatible API, or as MCP tools."""
