"""One PySpark script gives the same columns and rows on Spark and on lakebed."""

import ast
import time
from pathlib import Path

import pytest

SCRIPT = Path(__file__).with_name("pyspark_job.py").read_text()
JOINS = ["inner", "left", "right", "outer", "left_semi", "left_anti"]
NAMES = [f"{how} join" for how in JOINS] + [
    key.value
    for line in ast.parse(SCRIPT).body
    if isinstance(line, ast.Assign) and isinstance(line.value, ast.Dict)
    for key in line.value.keys
    if key
]


def cases_of(script):
    names = {"__name__": "job"}
    exec(script, names)  # noqa: S102 (the script is part of these tests)
    assert sorted(names["CASES"]) == sorted(NAMES)
    return names["CASES"]


def for_lakebed(warehouse):
    return (
        SCRIPT.replace(
            "from pyspark.sql import Row, SparkSession,", "from lakebed import Row, Session,"
        )
        .replace("from pyspark.sql import", "from lakebed import")
        .replace("SparkSession.builder.getOrCreate()", f"Session({str(warehouse)!r})")
    )


def outcome(case, folder):
    """As text, in which NaN equals itself."""
    folder.mkdir()
    answer = case(folder)
    is_frame = hasattr(answer, "dtypes")
    return repr((answer.dtypes, sorted(map(repr, answer.collect()))) if is_frame else answer)


@pytest.fixture(scope="module")
def engines(spark, tmp_path_factory):
    # PySpark takes a time without a zone for the machine's, and lakebed for UTC.
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", "UTC")
        time.tzset()
        yield cases_of(SCRIPT), cases_of(for_lakebed(tmp_path_factory.mktemp("warehouse")))


@pytest.mark.filterwarnings("ignore::lakebed.errors.LakebedWarning")
@pytest.mark.parametrize("name", NAMES)
def test_the_script_gives_the_same_here(engines, name, tmp_path):
    on_spark, here = engines
    assert outcome(here[name], tmp_path / "here") == outcome(on_spark[name], tmp_path / "spark")
