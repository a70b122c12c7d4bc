from agno.agent import Agent
from agno.models.message import Message
from weather import TOOLS

from benchmarks.contenders.clients import async_client, sync_client
from benchmarks.contenders.driver import drive
from benchmarks.work import INSTRUCTIONS


def _model(work, base_url):
    sync = work.api == "run"
    client = (
        {"client": sync_client(work, base_url)} if sync else {"async_client": async_client(work, base_url)}
    )
    if work.wire == "messages":
        from agno.models.anthropic import Claude

        return Claude(id=work.model, **client)
    from agno.models.openai import OpenAIChat, OpenAIResponses

    if work.wire == "responses":
        return OpenAIResponses(id=work.model, store=False, **client)
    return OpenAIChat(id=work.model, **client)


def build(work, base_url):
    agent = Agent(model=_model(work, base_url), instructions=INSTRUCTIONS, tools=TOOLS, telemetry=False)
    history = [Message(**message) for message in work.earlier_messages()]

    def given(text):
        return [*history, Message(role="user", content=text)] if history else text

    async def arun(text):
        return (await agent.arun(given(text))).content

    async def stream(text):
        async for event in agent.arun(given(text), stream=True):
            if event.event == "RunContent" and event.content:
                yield event.content

    return {"run": lambda text: agent.run(given(text)).content, "arun": arun, "stream": stream}


if __name__ == "__main__":
    drive(build)
