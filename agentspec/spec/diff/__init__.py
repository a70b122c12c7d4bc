"""What changed in meaning between two versions of some specs. Runs no code and expands no `${VAR}`."""
