"""Another agent as a tool."""

from collections.abc import Awaitable, Callable
from typing import Any

from agentspec.core.arguments import ArgumentSchema
from agentspec.core.jsontext import Json
from agentspec.core.record import PendingCall, Run
from agentspec.core.session import Limits, Session
from agentspec.core.tool import Paused, Tool, ToolError

_TASK = {
    "type": "object",
    "properties": {"task": {"type": "string", "description": "The whole task; the agent sees nothing else."}},
    "required": ["task"],
    "additionalProperties": False,
}


def agent_tool(
    identity: dict[str, str],
    description: str | None,
    limits: Limits,
    drive: Callable[[Session], Awaitable[None]],
) -> Tool:
    name = identity["name"]

    async def run(arguments: Json, call: PendingCall, session: Session) -> Any:
        if call.run is None:
            task = arguments["task"]
            call.run = Run(identity, [{"role": "user", "content": task}], session.run.variables)
        child = call.run
        # After a crash it may have ended without its caller having heard.
        if child.status in ("running", "paused"):
            await drive(Session(child, limits, session.caller, session, call.id))
        if child.status == "paused":
            raise Paused
        if child.status != "completed":
            raise ToolError(f"{name} ended with status {child.status}: {child.error}")
        return child.result

    description = description or f"Give a task to the {name} agent."
    return Tool(name, description, ArgumentSchema(_TASK), run, resumable=True)
