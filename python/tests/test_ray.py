"""A local Ray with three workers, on loopback."""

import os
import signal
from pathlib import Path

import pytest

# Ray reads these when it is imported. Without the first, it listens on the machine's own address.
os.environ.update(RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0", RAY_USAGE_STATS_ENABLED="0")

import lakebed.ray
import ray
from lakebed import Table, errors


@pytest.fixture(scope="module", autouse=True)
def cluster(tmp_path_factory):
    # Without this file Ray asks the instance metadata address, even with usage statistics off.
    home = tmp_path_factory.mktemp("home")
    (home / "ray_bootstrap_config.yaml").write_text("max_workers: 0\n")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HOME", str(home))
        ray.init("local", num_cpus=3, include_dashboard=False, object_store_memory=200 << 20)
    assert ray.util.get_node_ip_address() == "127.0.0.1"
    ray.data.DataContext.get_current().enable_progress_bars = False
    yield
    ray.shutdown()


def test_workers_read_splits_with_vectors_and_mapped_columns(spark, tmp_path):
    table = Table(tmp_path)
    properties = {"delta.enableDeletionVectors": True, "delta.columnMapping.mode": "name"}
    table.write(
        spark.range(60).selectExpr("id", "id % 6 AS k"), partition_by="k", properties=properties
    )
    table.delete("id % 5 = 0")
    table.alter("RENAME COLUMN id TO `the id`")
    dataset = lakebed.ray.read(table, "k > 0 AND `the id` < 50", override_num_blocks=3)
    nothing = lakebed.ray.read(table, "k = 9")
    table.delete()
    expected = [(n, n % 6) for n in range(50) if n % 5 and n % 6]
    assert sorted((row["the id"], row["k"]) for row in dataset.take_all()) == expected
    assert nothing.count() == 0 and nothing.columns() == ["the id", "k"]


def test_a_worker_that_is_killed_after_writing_adds_nothing_twice(tmp_path, ids):
    class Dying(lakebed.ray.DeltaSink):
        def write(self, blocks, ctx):
            files = super().write(blocks, ctx)
            if ctx.task_idx == 1 and not (tmp_path / "died").exists():
                (tmp_path / "died").touch()
                os.kill(os.getpid(), signal.SIGKILL)
            return files

    table = Table(tmp_path / "t")
    ray.data.range(600, override_num_blocks=6).write_datasink(Dying(table))
    assert ids(table.read()) == [*range(600)]
    assert (table.version(), table.describe()["numFiles"]) == (1, 6)
    assert len(list((tmp_path / "t").glob("*.parquet"))) == 7


def test_a_job_commits_once_or_not_at_all(orders, ids):
    def failing(row):
        return {"id": 10 // (row["id"] - 3), "k": 0}

    with pytest.raises(Exception, match="ZeroDivisionError"):
        lakebed.ray.write(
            ray.data.range(4, override_num_blocks=4).map(failing), orders, "overwrite"
        )
    assert orders.version() == 0
    with pytest.raises(errors.AlreadyExistsError):
        lakebed.ray.write(ray.data.range(1), orders, "error")
    reports = [
        lakebed.ray.write(ray.data.range(3), orders, "overwrite", txn=("job", 1)) for _ in "ab"
    ]
    assert [report["committed"] for report in reports] == [True, False]
    assert ids(orders.read()) == [0, 1, 2]


def test_the_manuals_job_runs(spark, tmp_path, monkeypatch):
    root = Path(__file__).parents[2]
    orders = spark.read.csv(str(root / "examples/orders.csv"), header=True, inferSchema=True)
    monkeypatch.chdir(tmp_path)
    Table("orders").write(orders)
    job = (root / "docs/scale.md").read_text().split("```python")[1].split("```")[0]
    exec(job, {})  # noqa: S102
    assert Table("scores").read().count() == orders.where("day >= '2027-01-02'").count() > 0
