"""From a YAML file to a checked spec, without running any of the user's code."""
