"""Reading users' files within limits, and writing ours without loss."""
