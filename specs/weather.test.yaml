cases:
  - name: looks up two places at once
    messages: What is the weather in San Francisco and in Rome?
    replies:
      - tool_calls:
          - {name: get_weather, arguments: {location: San Francisco}}
          - {name: get_weather, arguments: {location: Rome}}
      - Foggy in San Francisco, sunny in Rome.
    expect:
      tool_calls:
        - {name: get_weather, arguments: {location: Rome}, result: {contains: Sunny}}
        - {name: get_weather, arguments: {location: San Francisco}, result: {contains: Foggy}}
