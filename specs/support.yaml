# An agent that hands work to another. The model is scripted, so this needs no key.
description: The front desk of a shop.
provider: scripted
instructions: Hand every complaint about an order to the refunds agent.
sub_agents: [refunds.yaml]
replies:
  - tool_calls: [{name: refunds, arguments: {task: Order A17 arrived damaged.}}]
  - Our refunds desk has looked at your order. (This reply is scripted.)
