"""OpenTelemetry spans for runs, model requests and tool calls."""
