"""Everything that answers a model request."""
