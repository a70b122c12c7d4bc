"""Learning about the user's Python code by reading it, never by running it."""
