- id: agentspec-validate
  name: agentspec validate
  description: Check agent specs without running any of their code.
  entry: agentspec validate
  language: python
  # A change to a base, a prompt or a tool can break a spec that was not touched, so all are checked.
  pass_filenames: false
  always_run: true
