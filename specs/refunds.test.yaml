x-replies: &replies
  - tool_calls: [{name: find_order, arguments: {order_id: A17}}]
  - tool_calls: [{name: refund, arguments: {order_id: A17}}]
  - I have dealt with order A17.

cases:
  - name: refunds once approved
    messages: Order A17 arrived damaged.
    replies: *replies
    approve: [refund]
    expect:
      tool_calls:
        - {name: find_order, result: {contains: arrived damaged}}
        - {name: refund, result: {contains: Refunded 35 USD}}

  - name: refunds nothing without approval
    messages: Order A17 arrived damaged.
    replies: *replies
    expect:
      tool_calls:
        - find_order
        - {name: refund, result: {contains: denied}}
