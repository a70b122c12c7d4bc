"""`*.test.yaml`: an agent's cases, run against a script, a recording or its real model."""
