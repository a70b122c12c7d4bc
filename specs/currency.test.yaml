cases:
  - name: converts euros
    messages_file: currency.messages.json
    replies:
      - tool_calls: [{name: convert_currency, arguments: {amount: 10, from: EUR, to: USD}}]
      - About 11.11 USD.
    expect:
      result: {contains: "11.11"}
      tool_calls:
        - {name: convert_currency, arguments: {from: EUR}, result: {equals: 11.11}}
      max_steps: 2

  - name: tells the model of a currency that it lacks
    messages: 100 JPY in USD?
    replies:
      - tool_calls: [{name: convert_currency, arguments: {amount: 100, from: JPY, to: USD}}]
      - I can convert only USD, EUR and GBP.
    expect:
      tool_calls:
        - {name: convert_currency, result: {contains: [invalid arguments, JPY]}}
