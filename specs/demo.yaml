# Needs no key: the model's turns are written below. The tool call is checked and run for real.
extends: currency.yaml
description: The currency agent, with a scripted model.
provider: scripted
replies:
  - tool_calls:
      - {name: convert_currency, arguments: {amount: 10, from: EUR, to: USD}}
  - 10 EUR is 11.11 USD. (This reply is scripted; no model was called.)
