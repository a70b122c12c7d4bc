description: Converts between USD, EUR and GBP.
provider: openai
model: gpt-6-luna
effort: none
mode: react
instructions: You convert currencies. Use the tool for every conversion.
tools:
  - name: convert_currency
    entrypoint: tools.currency:convert
    description: Convert an amount between USD, EUR and GBP at fixed example rates
    parameters:
      type: object
      properties:
        amount: {type: number, exclusiveMinimum: 0}
        from: {type: string, enum: [USD, EUR, GBP]}
        to: {type: string, enum: [USD, EUR, GBP]}
      required: [amount, from, to]
