"""One agent over many rows: nothing finished is lost, and nothing finished is asked for again."""
