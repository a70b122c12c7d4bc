# A tool that waits for a person's approval. The model is scripted, so this needs no key.
description: Looks into an order, and refunds it if it arrived damaged.
provider: scripted
instructions: Look up the order. Refund it only if it arrived damaged.
tools:
  - tools.orders:find_order
  - entrypoint: tools.orders:refund
    requires_approval: true
replies:
  - tool_calls: [{name: find_order, arguments: {order_id: A17}}]
  - tool_calls: [{name: refund, arguments: {order_id: A17}}]
  - I have dealt with order A17. (This reply is scripted.)
