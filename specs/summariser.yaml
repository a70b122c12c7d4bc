description: Summarises a text. Try it with --attach FILE.
provider: anthropic
model: claude-haiku-4-5
mode: single
temperature: 0.3
instructions: Summarise what the user sends in {{ length }}.
variables:
  length: {default: two sentences, description: How long the summary is}
