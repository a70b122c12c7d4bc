extends: _base.yaml
description: Answers customers.
instructions: |
  You work for {{ shop }}.
  Hand refunds to the refunds agent.
variables:
  shop: {default: Kettles Ltd, description: The shop's name}
tools:
  - ./orders.py:find_order
sub_agents: [refunds.yaml]
output_schema:
  type: object
  properties: {answer: {type: string}}
  required: [answer]
limits: {max_steps: 6, max_total_tokens: 10000}
