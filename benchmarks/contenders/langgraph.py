from langchain.agents import create_agent
from langchain_core.messages import HumanMessage, convert_to_messages
from weather import TOOLS

from benchmarks.contenders.clients import http_client
from benchmarks.contenders.driver import drive
from benchmarks.work import INSTRUCTIONS


def _model(work, base_url):
    options = {"model": work.model, "base_url": base_url}
    options |= {} if work.api == "run" else {"http_async_client": http_client(work)}
    if work.wire == "messages":
        from langchain_anthropic import ChatAnthropic

        return ChatAnthropic(**options, max_tokens=16_000)
    from langchain_openai import ChatOpenAI

    return ChatOpenAI(**options, use_responses_api=work.wire == "responses")


def build(work, base_url):
    agent = create_agent(_model(work, base_url), TOOLS, system_prompt=INSTRUCTIONS)
    history = convert_to_messages(work.earlier_messages())
    config = {"recursion_limit": 2 * work.calls + 2}

    def given(text):
        return {"messages": [*history, HumanMessage(text)]}

    def run(text):
        return agent.invoke(given(text), config)["messages"][-1].text

    async def arun(text):
        return (await agent.ainvoke(given(text), config))["messages"][-1].text

    async def stream(text):
        async for chunk, source in agent.astream(given(text), config, stream_mode="messages"):
            if source["langgraph_node"] == "model":
                yield chunk.text

    return {"run": run, "arun": arun, "stream": stream}


if __name__ == "__main__":
    drive(build)
