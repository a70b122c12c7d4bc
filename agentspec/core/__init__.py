"""The values and contracts that every other package shares."""
