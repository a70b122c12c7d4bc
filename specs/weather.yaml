description: Answers questions about the weather.
provider: anthropic
model: claude-sonnet-5-6
mode: react
instructions: You answer questions about the weather. Use the tool for every place.
tools:
  - tools.weather:get_weather
