import shlex


def test_the_starter_validates_and_runs_with_the_command_it_prints(project):
    printed = project.run("init", "my agent").stdout.splitlines()[-1]
    assert project.run("validate", "my agent", "--strict", "--import").returncode == 0
    result = project.run(*shlex.split(printed)[1:])
    assert result.returncode == 0
    assert "scripted" in result.stdout
    assert "count_words: 5" in result.stderr
    assert project.read_json("my agent/agentspec.schema.json")["title"] == "agentspec"


def test_the_starters_test_passes_and_notices_a_broken_tool(project):
    project.run("init")
    assert "1 passed" in project.run("test").stdout
    tools = project / "agent_tools.py"
    tools.write_text(tools.read_text().replace("text.split()", "text"))
    assert project.run("test").returncode == 1


def test_nothing_is_overwritten_or_half_written(project):
    mine = project.write("agent_tools.py", "mine")
    result = project.run("init")
    assert result.returncode == 2
    assert "agent_tools.py" in result.stderr
    assert list(project.folder.iterdir()) == [mine]
    assert mine.read_text() == "mine"
