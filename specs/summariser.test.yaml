cases:
  - name: answers in one step
    messages_file: summariser.messages.json
    variables: {length: one sentence}
    replies: [The library is closed from Monday until Thursday.]
    expect:
      tool_calls: []
      max_steps: 1

  - name: has no tools to call
    messages_file: summariser.messages.json
    replies:
      - tool_calls: [{name: search}]
    expect:
      status: failed
