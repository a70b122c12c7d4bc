"""Short ways to build and run agents through the public API."""

import asyncio

import agentspec


def add(a: int, b: int = 0) -> int:
    """Add two numbers."""
    return a + b


def react(provider, wire, **keys):
    return agentspec.create_react_agent(**{**provider.spec(wire), "tools": [add], **keys})


def calling(*calls, then="done"):
    """Scripted replies: one with these (name, arguments) calls, then an answer."""
    return [{"tool_calls": [{"name": name, "arguments": arguments} for name, arguments in calls]}, then]


def scripted(replies, **keys):
    return agentspec.create_react_agent(provider="scripted", replies=replies, **keys)


def outcome(agent, messages="hi", **options):
    """The run, however it ended."""
    try:
        return agent.run(messages, **options)
    except agentspec.RunError as error:
        return error.run


def results(run):
    messages = run["messages"] if isinstance(run, dict) else run.messages
    return [message["content"] for message in messages if message["role"] == "tool"]


def result_of(function, arguments=None, **keys):
    """What the model is told when it calls the tool."""
    entry = {"entrypoint": function, "name": "it", **keys}
    [result] = results(
        scripted(calling(("it", {} if arguments is None else arguments)), tools=[entry]).run("hi")
    )
    return result


def events_of(agent, messages="hi"):
    async def collect():
        async with agent.stream(messages) as events:
            return [event async for event in events]

    return asyncio.run(collect())


def user(text):
    return {"role": "user", "content": text}
