# Any server that speaks Chat Completions: llama.cpp, vLLM, LM Studio. It is sent no key.
description: The weather agent, on a model that you host.
provider: openai
base_url: ${LOCAL_MODEL_URL:-http://127.0.0.1:8080/v1}
model: smollm2
temperature: 0
instructions: You answer questions about the weather. Use the tool for every place.
tools:
  - tools.weather:get_weather
