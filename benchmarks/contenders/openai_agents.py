from agents import Agent, OpenAIChatCompletionsModel, OpenAIResponsesModel, Runner, function_tool
from weather import TOOLS

from benchmarks.contenders.clients import async_client
from benchmarks.contenders.driver import drive
from benchmarks.work import INSTRUCTIONS


def build(work, base_url):
    kind = OpenAIResponsesModel if work.wire == "responses" else OpenAIChatCompletionsModel
    model = kind(work.model, async_client(work, base_url))
    agent = Agent(
        name="weather", model=model, instructions=INSTRUCTIONS, tools=list(map(function_tool, TOOLS))
    )
    history = work.earlier_messages()

    def start(method, text):
        return method(agent, [*history, {"role": "user", "content": text}], max_turns=work.calls + 1)

    async def arun(text):
        return (await start(Runner.run, text)).final_output

    async def stream(text):
        async for event in start(Runner.run_streamed, text).stream_events():
            if event.type == "raw_response_event" and event.data.type == "response.output_text.delta":
                yield event.data.delta

    return {"run": lambda text: start(Runner.run_sync, text).final_output, "arun": arun, "stream": stream}


if __name__ == "__main__":
    drive(build)
