import os
import pickle

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from lakebed import Table, errors
from lakebed import functions as F


def test_errors_have_their_classes(orders, tmp_path):
    with pytest.raises(errors.NotFoundError):
        Table(tmp_path / "none").read().collect()
    with pytest.raises(errors.AlreadyExistsError):
        orders.write(pa.table({"id": [1]}))
    with pytest.raises(errors.InvalidInputError, match="'id'"):
        orders.append(pa.table({"id": ["a"]}))
    with pytest.raises(errors.InvalidInputError, match="no write option"):
        orders.append(pa.table({"id": [1]}), partition="k")
    os.remove(os.path.join(orders.location, orders.plan()["files"][0]["path"]))
    with pytest.raises(errors.CorruptError, match="missing"):
        list(orders.read().toLocalIterator())
    assert orders.version() == 0


def test_reads_prune_and_travel(orders, ids):
    assert orders.delete(F.col("id") == 1)["numRowsDeleted"] == 1
    assert ids(orders.read("k = 1")) == [3, 5]
    assert pa.table(orders.read("k = 1", ["id"], as_of=0)).to_pydict() == {"id": [1, 3, 5]}
    plan = orders.plan("k = 1")
    assert (plan["version"], plan["tableFiles"], len(plan["files"])) == (1, 2, 1)
    splits = [file["split"] for file in plan["files"]]
    assert ids(orders.read("k >= 0", as_of=1, splits=splits)) == [3, 5]
    assert orders.read("k = 0", as_of=1, splits=splits).count() == 0
    assert orders.read(as_of=1, splits=splits).count() == 2
    assert ids(
        pickle.loads(pickle.dumps(orders)).read(as_of=orders.history().first().timestamp)
    ) == [0, 2, 3, 4, 5]


def test_a_merge_in_deltas_style(spark, orders):
    source = spark.createDataFrame([(0, "zero"), (1, "gone"), (9, "nine")], "id LONG, name STRING")
    report = (
        orders.alias("t")
        .merge(source.alias("s"), F.col("t.id") == F.col("s.id"))
        .whenMatchedDelete("s.name = 'gone'")
        .whenMatchedUpdate(set={"name": F.upper("s.name")})
        .whenNotMatchedInsert(values={"id": "s.id", "k": 1, "name": F.lit("s.name")})
        .whenNotMatchedBySourceDelete("t.id > 2")
        .whenNotMatchedBySourceUpdate(set={"name": "concat(t.name, '!') -- said twice", "k": "0"})
        .execute()
    )
    assert report["version"] == 1
    assert sorted(orders.read().collect()) == [(0, 0, "ZERO"), (2, 0, "n2!"), (9, 1, "s.name")]
    with pytest.raises(errors.InvalidInputError, match="functions.col"):
        orders.merge(source, F.col("target.id") == source.id)


def test_change_events_and_idempotent_writes(orders, ids):
    events = pa.table({"id": [0, 0, 1], "k": [0, 0, 1], "name": ["a", "b", "x"], "at": [2, 1, 1]})
    merge = orders.merge(events, on="id").sequenceBy("at").deleteWhen("name = 'x'")
    merge = merge.whenMatchedUpdateAll().whenNotMatchedInsertAll().withSchemaEvolution()
    assert not merge.execute(dry_run=True)["committed"]
    assert [merge.execute(txn=("job", 1))["committed"] for _ in range(2)] == [True, False]
    assert orders.app_version("job") == 1
    assert ids(orders.read()) == [0, 2, 3, 4, 5] and orders.read("id = 0").first().name == "a"


def test_the_change_feed(spark, orders):
    following = orders.follow_changes(interval=0.01)
    orders.update("id = 2", {"name": F.lit("two")})
    expected = [("two", "update_postimage"), ("n2", "update_preimage")]
    reader = spark.read.format("delta").option("readChangeFeed", True).option("startingVersion", 1)
    for feed in [orders.changes(1), orders.changes(1, 1), reader.load(orders.location)]:
        assert feed.select("name", "_change_type").orderBy("_change_type").collect() == expected
    assert set(next(following)["_commit_version"].to_pylist()) == {1}


def test_a_definition_is_made_and_altered(tmp_path):
    table = Table(tmp_path / "t")
    table.create("id LONG NOT NULL, day DATE", cluster_by="day", description="d")
    assert not table.create("other INT", if_not_exists=True)["committed"]
    table.alter("ADD CONSTRAINT positive CHECK (id > 0)")
    table.set_properties({"owner": "o'Neil"})
    facts = table.describe()
    assert (facts["clusteringColumns"], facts["properties"]["owner"]) == (["day"], "o'Neil")
    assert not table.schema()["id"].nullable and table.detail().first().description == "d"
    with pytest.raises(errors.InvalidInputError, match="positive"):
        table.append(pa.table({"id": [0]}))


def test_a_transaction_commits_files_or_conflicts(orders, ids):
    adding, replacing = orders.transaction(), orders.transaction()
    replacing.remove_files(replacing.files())
    adding.add_files(orders.write_files(pa.table({"id": [8], "k": [0]})))
    assert adding.commit() == {"version": 1, "committed": True}
    with pytest.raises(errors.ConflictError):
        replacing.commit()
    assert ids(orders.read("id > 4")) == [5, 8]


def test_upkeep(orders, ids, tmp_path):
    orders.append(pa.table({"id": [6], "k": [0]}))
    assert orders.optimize("k = 0", zorder_by="id")["numFilesRemoved"] == 2
    assert orders.diff(0, 2).select("id", "_change_type").collect() == [(6, "insert")]
    assert orders.diff_columns(0, 2) == [] and orders.checkpoint() == 2
    assert orders.clone(tmp_path / "copy", as_of=1)["committed"]
    assert orders.restoreToVersion(0)["version"] == 3
    assert len(ids(orders.read())) + 1 == Table(tmp_path / "copy").read().count() == 7
    with pytest.raises(errors.InvalidInputError, match="retention"):
        orders.vacuum(0)
    assert len(orders.vacuum(0, force=True)["files"]) == 2
    assert orders.verify(deep=True) == [] and "small files" in [f["check"] for f in orders.doctor()]
    os.remove(os.path.join(orders.location, orders.plan("k = 0")["files"][0]["path"]))
    assert len(orders.verify()) == len(orders.repair()["files"]) == 1
    assert ids(orders.read()) == [1, 3, 5]


def test_a_folder_is_converted(tmp_path):
    pq.write_to_dataset(pa.table({"id": [1], "k": [7]}), tmp_path, partition_cols=["k"])
    Table(tmp_path).convert("k STRING")
    assert Table(tmp_path).read().collect() == [(1, "7")]
