extends: _base.yaml
description: Refunds an order.
tools:
  - name: refund
    entrypoint: ./orders.py:pay_back
    description: Refund an order
    requires_approval: true
    timeout_seconds: 10
    parameters:
      type: object
      properties: {order: {type: string}}
      required: [order]
