# The model is scripted, and the MCP server is real.
cases:
  - name: looks a term up
    messages: What is a step?
    replies:
      - tool_calls: [{name: define, arguments: {term: Step}}]
      - A step is one reply of the model.
    expect:
      tool_calls: [{name: define, result: One reply of the model.}]
