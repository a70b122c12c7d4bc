import agentspec
from benchmarks.contenders.driver import drive


def build(work, base_url):
    agent = agentspec.load("agent.yaml")
    history = work.earlier_messages()

    def given(text):
        return [*history, {"role": "user", "content": text}] if history else text

    async def arun(text):
        return (await agent.arun(given(text))).result

    async def stream(text):
        async with agent.stream(given(text)) as events:
            async for event in events:
                if event.type == "text_delta":
                    yield event.text

    return {"run": lambda text: agent.run(given(text)).result, "arun": arun, "stream": stream}


if __name__ == "__main__":
    drive(build)
