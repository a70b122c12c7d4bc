version: 1
provider: openai
model: local-model
api: chat
base_url: ${MODEL_URL}
max_retries: 0
temperature: 0.2
max_tokens: 500
prices: {input: 1, output: 4, cached_input: 0.1}
