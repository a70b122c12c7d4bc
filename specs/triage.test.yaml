cases:
  - name: gives a structured answer
    messages: I was charged twice!
    replies: ['{"topic": "billing", "urgent": true}']
    expect:
      result: {equals: {topic: billing, urgent: true}}

  - name: asks again when the topic is not on the list
    messages: Where is my parcel?
    replies:
      - '{"topic": "shipping", "urgent": false}'
      - '{"topic": "delivery", "urgent": false}'
    expect:
      result: {equals: {topic: delivery, urgent: false}}
