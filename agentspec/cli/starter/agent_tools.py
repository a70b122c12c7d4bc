"""The agent's tools. The model sees each one's name, docstring and type hints."""


def count_words(text: str) -> int:
    """Count the words in a text."""
    return len(text.split())
