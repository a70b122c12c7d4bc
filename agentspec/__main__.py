from agentspec.cli.main import main

main()
