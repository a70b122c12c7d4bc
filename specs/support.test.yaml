x-replies: &replies
  - tool_calls: [{name: refunds, arguments: {task: Order A17 arrived damaged.}}]
  - Our refunds desk has looked at your order.

cases:
  - name: hands a complaint to the refunds agent
    messages: My kettle, order A17, arrived broken.
    replies: *replies
    approve: [refund]
    expect:
      tool_calls: [{name: refunds, result: {contains: dealt with order A17}}]

  - name: works with a stub in place of the refunds agent
    messages: My kettle, order A17, arrived broken.
    replies: *replies
    stubs: {refunds: The desk is closed.}
    expect:
      tool_calls: [{name: refunds, result: The desk is closed.}]
