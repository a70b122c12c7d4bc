cases:
  - name: refunds an order
    messages: Refund A17
    approve: [refund]
    expect:
      result: {equals: {answer: refunded A17}}
      tool_calls:
        - {name: find_order, result: {contains: "35"}}
        - {name: refunds, result: refunded A17}
