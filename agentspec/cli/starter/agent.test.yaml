spec: agent.yaml
cases:
  - name: counts with the tool
    messages: How many words are in 'one two three'?
    # The case brings its own model turns, so it needs no key once the spec has a real model.
    replies:
      - tool_calls:
          - name: count_words
            arguments: {text: one two three}
      - There are 3 words.
    expect:
      result: {contains: "3"}
      tool_calls:
        - name: count_words
          arguments: {text: one two three}
          result: 3   # The tool really runs.
      max_steps: 2
