# Tools from an MCP server. The model is scripted, so this needs no key; the server is real.
description: Explains terms from a glossary.
provider: scripted
instructions: Look up every term before you explain it.
mcp_servers:
  glossary:
    command: ${PYTHON:-python}    # one that has the mcp package, such as agentspec's own
    args: [../tools/glossary_server.py]
replies:
  - tool_calls: [{name: define, arguments: {term: spec}}]
  - A spec is a YAML file that describes an agent. (This reply is scripted.)
