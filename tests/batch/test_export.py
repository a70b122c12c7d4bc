import csv
import json

import pytest

from tests.support import Failure, Turn


def exported(job, separator=",", **options):
    path = job.project / "export.csv"
    job.call(export_csv=path, **options)
    assert path.read_bytes().startswith(b"\xef\xbb\xbf")
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.reader(file, delimiter=separator))


def test_rows_come_in_input_order_with_their_own_columns(job):
    job.table("id;text;status\n007;a;new\n8;b\n9;é;old\n")
    job.provider.script(Failure(500, "oops"))
    first = exported(job, ";", prompt="{{ text }}", concurrency=1)
    assert first[1][:5] == ["007", "a", "new", "", "failed"]
    assert "oops" in first[1][5]
    assert exported(job, ";", prompt="{{ text }}") == [
        ["id", "text", "status", "result", "run_status", "error"],
        ["007", "a", "new", "re: a", "completed", ""],
        ["8", "b", "", "re: b", "completed", ""],
        ["9", "é", "old", "re: é", "completed", ""],
    ]


def test_a_structured_result_gets_a_column_for_each_field(job):
    job.spec(
        output_schema={
            "type": "object",
            "properties": {"topic": {}, "tags": {}},
            "additionalProperties": True,
        }
    )
    job.rows({"text": "a", "topic": "mine"}, {"text": "b", "n": 1})
    job.provider.script(
        Turn(json.dumps({"tags": ["x"], "topic": "t"})), Turn('{"urgent": false, "topic": -2}')
    )
    assert exported(job, prompt="{{ text }}", concurrency=1) == [
        ["id", "text", "topic", "n", "result_topic", "tags", "urgent", "status", "error"],
        ["1", "a", "mine", "", "t", '["x"]', "", "completed", ""],
        ["2", "b", "", "1", "-2", "", "false", "completed", ""],
    ]


@pytest.mark.parametrize("formula", ["=1+1", "+A1", "-1+A1", "@SUM(A1)", "\t=1", " =1", "\n=1"])
def test_no_cell_runs_as_a_formula(job, formula):
    job.rows({"text": formula, formula: "-1.5"})
    job.provider.script(Turn(formula))
    header, row = exported(job, prompt="{{ text }}")
    assert header[2] == row[1] == row[3] == f"'{formula}"
    assert row[2] == "-1.5"


def test_unfinished_rows_show_no_answer(job):
    job.spec(prices={"input": 100_000, "output": 0})
    job.table("text\na\nb\n")
    job.provider.script(Turn("half", stop="length"))
    _, cut, untried = exported(job, prompt="{{ text }}", max_cost_usd=1)
    assert (cut[:4], untried) == (["1", "a", "", "truncated"], ["2", "b", "", "not_attempted", ""])


def test_exporting_a_finished_batch_needs_no_key(job):
    job.table("text\na\n")
    job.call(prompt="{{ text }}")
    job.spec(api_key_env="NO_SUCH_API_KEY")
    assert exported(job, prompt="{{ text }}")[1] == ["1", "a", "re: a", "completed", ""]
