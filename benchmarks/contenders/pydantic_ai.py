from pydantic_ai import Agent, ModelRequest, ModelResponse, TextPart, UsageLimits, UserPromptPart
from weather import TOOLS

from benchmarks.contenders.clients import async_client
from benchmarks.contenders.driver import drive
from benchmarks.work import INSTRUCTIONS


def _model(work, client):
    if work.wire == "messages":
        from pydantic_ai.models.anthropic import AnthropicModel
        from pydantic_ai.providers.anthropic import AnthropicProvider

        return AnthropicModel(work.model, provider=AnthropicProvider(anthropic_client=client))
    from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
    from pydantic_ai.providers.openai import OpenAIProvider

    kind = OpenAIResponsesModel if work.wire == "responses" else OpenAIChatModel
    return kind(work.model, provider=OpenAIProvider(openai_client=client))


def build(work, base_url):
    agent = Agent(_model(work, async_client(work, base_url)), instructions=INSTRUCTIONS, tools=TOOLS)
    history = [
        ModelRequest([UserPromptPart(m["content"])])
        if m["role"] == "user"
        else ModelResponse([TextPart(m["content"])])
        for m in work.earlier_messages()
    ]
    options = {"message_history": history, "usage_limits": UsageLimits(request_limit=None)}

    async def arun(text):
        return (await agent.run(text, **options)).output

    async def stream(text):
        async with agent.run_stream(text, **options) as result:
            async for piece in result.stream_text(delta=True):
                yield piece

    return {"run": lambda text: agent.run_sync(text, **options).output, "arun": arun, "stream": stream}


if __name__ == "__main__":
    drive(build)
