"""An example MCP server on stdio. Its glossary is fixed example data."""

from mcp.server.mcpserver import MCPServer

GLOSSARY = {"spec": "A YAML file that describes an agent.", "step": "One reply of the model."}

server = MCPServer("glossary")


@server.tool()
def define(term: str) -> str:
    """Look up a term in the glossary. The data is a fixed example."""
    return GLOSSARY.get(term.lower(), f"{term!r} is not in the glossary.")


if __name__ == "__main__":
    server.run("stdio")
