# A structured answer, a budget, and a second model for when the first is unavailable.
description: Sorts a customer's message.
provider: anthropic
model: claude-haiku-5-5
instructions: Sort the customer's message.
output_schema:
  type: object
  properties:
    topic: {enum: [billing, delivery, damage, other]}
    urgent: {type: boolean}
  required: [topic, urgent]
limits:
  max_cost_usd: 0.05
  timeout_seconds: 60
fallbacks:
  - {provider: openai, model: gpt-6-luna}
