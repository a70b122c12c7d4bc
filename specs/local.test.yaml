# These replay recordings of SmolLM2-1.7B-Instruct on llama.cpp, so they need no server.
cases:
  - name: asks the tool about a place
    messages: What is the weather in San Francisco?
    expect:
      result: {matches: "(?i)fog"}
      tool_calls: [{name: get_weather, arguments: {location: San Francisco}}]
      max_steps: 2

  - name: the tool still says what was recorded
    messages: What is the weather in Paris?
    run_tools: true
    expect:
      result: {contains: "24"}
      tool_calls: [{name: get_weather, arguments: {location: Paris}}]
