cases:
  - name: has the tool of the spec that it extends
    messages: 100 USD in GBP?
    replies:
      - tool_calls: [{name: convert_currency, arguments: {amount: 100, from: USD, to: GBP}}]
      - 80 GBP.
    expect:
      tool_calls: [{name: convert_currency, result: {equals: 80}}]
