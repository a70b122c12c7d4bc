# yaml-language-server: $schema=agentspec.schema.json
description: Counts the words in a text.

# This model is scripted: it plays back `replies` whatever you ask, and needs no key.
# For a real one, delete `replies`, set ANTHROPIC_API_KEY and write:
#   provider: anthropic
#   model: claude-haiku-5-5
provider: scripted
replies:
  - tool_calls:
      - name: count_words
        arguments: {text: An agent is a file}
  - That text has 5 words. (This reply is scripted; agent.yaml says how to use a real model.)

instructions: |
  You answer questions about texts. Use the tool whenever you need to count words.

tools:
  # The tool's name, description and parameters come from the function.
  - agent_tools:count_words

limits:
  max_steps: 5
