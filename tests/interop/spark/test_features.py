"""For each feature: Spark writes, lakebed changes the table, Spark reads and changes it, and
lakebed reads. The rows, the change feed and Spark's filters must be those of Spark alone."""

import pytest
from delta.tables import DeltaTable, IdentityGenerator
from pyspark.errors import PySparkException

COLUMNS = "id BIGINT, name STRING, point STRUCT<x: INT, y: DOUBLE>, at TIMESTAMP, k INT"


def properties(*switches):
    switches = ("enableChangeDataFeed = true", *switches)
    return f"TBLPROPERTIES ({', '.join(f'delta.{switch}' for switch in switches)})"


def values(ids):
    point, at = "named_struct('x', {0}, 'y', {0}.5e0)", "TIMESTAMP '2024-01-{0:02} 10:00:00.123456'"
    rows = (f"({i}, 'n{i}', {point.format(i)}, {at.format(i)}, {i % 2})" for i in ids)
    return f"VALUES {', '.join(rows)}"


def merge(ids):
    source = f"(SELECT * FROM ({values(ids)}) AS v (id, name, point, at, k)) s"
    return f"""MERGE INTO $t t USING {source} ON t.id = s.id
        WHEN MATCHED THEN UPDATE SET name = 'merged', k = 7
        WHEN NOT MATCHED THEN INSERT (id, name, point, at, k) VALUES (s.id, s.name, s.point, s.at, s.k)"""


def take_turns(twins, columns="id, name, point, at, k"):
    insert = "INSERT INTO $t (id, name, point, at, k)"
    twins.by_spark(f"{insert} {values(range(1, 9))}", "DELETE FROM $t WHERE id = 8")
    twins.checkpoint_by_spark()
    twins.by_lakebed(
        f"{insert} {values(range(9, 13))}",
        "UPDATE $t SET point.x = -id, at = at + INTERVAL 40 DAYS WHERE id IN (2, 9)",
        merge([3, 13]),
    )
    twins.checkpoint_by_lakebed()
    twins.by_lakebed("DELETE FROM $t WHERE name = 'n4'")
    filters = ["id = 12", "point.x < -5", "at = TIMESTAMP '2024-01-11 10:00:00.123456'", "k = 7"]
    selects = (f"SELECT {columns} FROM $t WHERE {condition}" for condition in filters)
    assert len(twins.assert_agree(" UNION ALL ".join(selects))) == 4
    assert twins.delta_log().unsafeVolatileSnapshot().checksumOpt().isDefined()

    twins.by_spark(merge([2, 10, 14]))
    twins.assert_agree(f"SELECT {columns} FROM $t")
    twins.assert_feeds_agree(columns)


VECTORS = "enableDeletionVectors = true"
IN_FILES = "feature.materializePartitionColumns = 'supported'"
NAMES, IDS = "columnMapping.mode = 'name'", "columnMapping.mode = 'id'"
LAYOUTS = {
    "plain": f"PARTITIONED BY (k) {properties()}",
    "names": f"PARTITIONED BY (k) {properties(NAMES)}",
    "ids": f"PARTITIONED BY (k) {properties(IDS, VECTORS)}",
    "in-commit timestamps": properties("enableInCommitTimestamps = true"),
    "partitions in files": f"PARTITIONED BY (k) {properties(IN_FILES)}",
    "v2 checkpoints": properties("checkpointPolicy = 'v2'", VECTORS),
    "clustered": f"CLUSTER BY (point.x, id) {properties('dataSkippingNumIndexedCols = 9')}",
    "struct statistics": properties(
        "checkpoint.writeStatsAsJson = false", "feature.vacuumProtocolCheck = 'supported'"
    ),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_tables_that_spark_creates(twins, layout):
    twins.by_spark(f"CREATE TABLE $t ({COLUMNS}) USING DELTA {LAYOUTS[layout]}")
    take_turns(twins)


def test_a_table_that_lakebed_creates_with_every_switch(twins):
    switches = [IDS, "checkpointPolicy = 'v2'", VECTORS]
    switches += [f"enable{name} = true" for name in ("RowTracking", "InCommitTimestamps")]
    create = f"CREATE TABLE $t ({COLUMNS}) USING DELTA CLUSTER BY (id) {properties(*switches)}"
    twins.by_lakebed(create)
    take_turns(twins)
    twins.by_spark("OPTIMIZE $t")
    twins.assert_agree()
    details = twins.spark.sql(f"DESCRIBE DETAIL delta.`{twins.shared}`").first()
    assert details.clusteringColumns == ["id"]
    times = twins.spark.sql(f"DESCRIBE HISTORY delta.`{twins.shared}`").toArrow()["timestamp"]
    assert twins.lakebed.run("history", twins.shared)["timestamp"].to_pylist() == times.to_pylist()


@pytest.mark.parametrize("vectors", ["true", "false"])
def test_row_tracking(twins, vectors):
    switches = properties(f"enableDeletionVectors = {vectors}", "enableRowTracking = true")
    twins.by_spark(f"CREATE TABLE $t ({COLUMNS}) USING DELTA PARTITIONED BY (k) {switches}")
    take_turns(twins)
    twins.assert_agree("SELECT id, _metadata.row_commit_version FROM $t")
    ids = "SELECT id, _metadata.row_id FROM $t"
    now = twins.in_spark(ids)
    assert twins.in_lakebed(ids) == now
    assert len({row_id for _, row_id in now}) == len(now)
    first = twins.in_spark(f"{ids} VERSION AS OF 1 WHERE id NOT IN (4, 8)")
    assert len(first) == 6 and set(first) < set(now)


def test_row_tracking_that_lakebed_switches_on(twins):
    twins.by_spark(
        f"CREATE TABLE $t ({COLUMNS}) USING DELTA", f"INSERT INTO $t {values([1, 2, 3])}"
    )
    twins.by_lakebed("ALTER TABLE $t SET TBLPROPERTIES (delta.enableRowTracking = true)")
    ids = "SELECT id, _metadata.row_id FROM $t"
    before = twins.in_lakebed(ids)
    twins.by_spark("UPDATE $t SET name = 'x' WHERE id = 2", "OPTIMIZE $t")
    assert twins.in_spark(ids) == twins.in_lakebed(ids) == before


def create_with(twins, extend):
    """Spark's SQL cannot declare generated and identity columns."""
    for path in (twins.reference, twins.shared):
        table = DeltaTable.create(twins.spark).location(str(path))
        for column in COLUMNS.replace(", y", ",y").split(", "):
            table.addColumn(*column.split(" ", 1))
        extend(table.property("delta.enableChangeDataFeed", "true")).execute()


def test_generated_columns(twins):
    def extend(table):
        table.addColumn("day", "DATE", generatedAlwaysAs="CAST(at AS DATE)")
        table.addColumn("month", "STRING", generatedAlwaysAs="date_format(at, 'yyyy-MM')")
        table.addColumn("label", "STRING", generatedAlwaysAs="concat(upper(name), '/', point.x)")
        return table.partitionedBy("month")

    create_with(twins, extend)
    take_turns(twins, "id, name, day, month, label")


def test_identity_columns(twins):
    generator = IdentityGenerator(start=100, step=-3)
    create_with(twins, lambda table: table.addColumn("n", "BIGINT", generatedAlwaysAs=generator))
    take_turns(twins)
    numbers = [n for (n,) in twins.in_spark("SELECT n FROM $t")]
    assert len(set(numbers)) == len(numbers) == 12
    assert all(n <= 100 and n % 3 == 1 for n in numbers)


def test_spark_keeps_the_rules_that_lakebed_declares(twins):
    twins.in_lakebed(
        r"""CREATE TABLE $t (code VARCHAR(4), n BIGINT GENERATED ALWAYS AS IDENTITY (START WITH 5),
              state STRING DEFAULT 'it\'s new', size INT GENERATED ALWAYS AS (length(code)),
              CONSTRAINT digits CHECK (code RLIKE '^\\d+$'));
            INSERT INTO $t (code) VALUES ('12')"""
    )
    twins.in_spark("INSERT INTO $t (code) VALUES ('345')")
    twins.in_lakebed("INSERT INTO $t (code) VALUES ('6')")
    rows = twins.in_lakebed("SELECT code, state, size, rank() OVER (ORDER BY n) FROM $t")
    assert rows == [("12", "it's new", 2, 1), ("345", "it's new", 3, 2), ("6", "it's new", 1, 3)]
    for code in ("ddd", "12345"):
        with pytest.raises(Exception, match="CONSTRAINT|VARCHAR"):
            twins.in_spark(f"INSERT INTO $t (code) VALUES ('{code}')")


def test_constraints_and_defaults(twins):
    switch = properties("feature.allowColumnDefaults = 'supported'")
    columns = f"{COLUMNS}, state VARCHAR(3) DEFAULT 'new', born DATE DEFAULT DATE '2020-02-02'"
    twins.by_spark(
        f"CREATE TABLE $t ({columns}) USING DELTA {switch}",
        "ALTER TABLE $t ADD CONSTRAINT known CHECK (id > 0 AND name LIKE '_%')",
    )
    take_turns(twins, "id, name, state, born")
    for broken, message in [("name = ''", "known"), ("state = 'long'", "3 characters")]:
        with pytest.raises(AssertionError, match=message):
            twins.in_lakebed(f"UPDATE $t SET {broken}")


def test_append_only(twins):
    twins.by_lakebed(f"CREATE TABLE $t ({COLUMNS}) USING DELTA {properties('appendOnly = true')}")
    twins.by_spark(f"INSERT INTO $t {values([1])}")
    twins.by_lakebed(f"INSERT INTO $t {values([2])}")
    with pytest.raises(PySparkException, match="APPEND_ONLY"):
        twins.in_spark("DELETE FROM $t WHERE id = 1")
    twins.assert_agree()


@pytest.mark.parametrize("first", ["by_spark", "by_lakebed"])
def test_alter_table(twins, first):
    turns = [twins.by_spark, twins.by_lakebed]
    one, other = turns if first == "by_spark" else reversed(turns)
    columns = "id INT NOT NULL, f FLOAT, d DATE, s STRUCT<a: INT, b: STRING>, l ARRAY<INT>, k INT"
    row = "0.1, DATE '2024-01-02', named_struct('a', 1, 'b', 'x'), array(1, 2), 3"
    twins.by_spark(
        f"CREATE TABLE $t ({columns}) USING DELTA PARTITIONED BY (k)",
        f"INSERT INTO $t VALUES (1, {row}), (2, {row})",
    )
    switches = "delta.columnMapping.mode = 'name', delta.enableTypeWidening = true"
    switches += ", delta.feature.timestampNtz = 'supported'"
    one(
        f"ALTER TABLE $t SET TBLPROPERTIES ({switches})",
        "ALTER TABLE $t RENAME COLUMN k TO `part key`",
        "ALTER TABLE $t DROP COLUMN s.b",
        "ALTER TABLE $t ALTER COLUMN f TYPE DOUBLE",
        "ALTER TABLE $t ALTER COLUMN d TYPE TIMESTAMP_NTZ",
        "ALTER TABLE $t ALTER COLUMN l.element TYPE BIGINT",
        "ALTER TABLE $t ALTER COLUMN id DROP NOT NULL",
    )
    other(
        "ALTER TABLE $t ADD COLUMNS (s.b INT FIRST, note STRING COMMENT 'free' AFTER id)",
        "ALTER TABLE $t ALTER COLUMN s.a TYPE DECIMAL(12, 2)",
        "UPDATE $t SET s.b = 5, note = 'n', d = TIMESTAMP_NTZ '2024-03-04 05:06:07' WHERE id = 2",
        "INSERT INTO $t (id, f, `part key`) VALUES (NULL, 0.7, 4)",
    )
    twins.checkpoint_by_lakebed()
    twins.assert_agree()
    twins.assert_agree("SELECT id FROM $t WHERE d > '2024-02-01' OR `part key` = 4 OR s.a = 7")


@pytest.mark.parametrize("shredded", ["true", "false"])
def test_variants(twins, shredded):
    def insert(ids):
        document = (
            """'{"id": ' || id || ', "price": 1.25, "tags": ["a", null], "é": {"z": true}}'"""
        )
        rows = f"VALUES {', '.join(f'({i})' for i in ids)}"
        return f"INSERT INTO $t SELECT id, parse_json({document}) FROM ({rows}) AS s (id)"

    switch = properties(f"enableVariantShredding = {shredded}")
    twins.by_spark(f"CREATE TABLE $t (id INT, v VARIANT) USING DELTA {switch}", insert([1, 2, 3]))
    twins.by_lakebed(
        insert([4, 5]),
        "UPDATE $t SET v = parse_json('[1]') WHERE variant_get(v, '$.id', 'int') = 2",
        "INSERT INTO $t VALUES (6, NULL)",
    )
    twins.checkpoint_by_lakebed()
    twins.by_spark("DELETE FROM $t WHERE variant_get(v, '$.id', 'int') = 5")
    paths = [("$.price", "decimal(5,2)"), ("$.tags[0]", "string"), ("$.é.z", "boolean")]
    parts = ", ".join(f"variant_get(v, '{path}', '{kind}')" for path, kind in paths)
    twins.assert_agree(f"SELECT id, to_json(v), {parts} FROM $t")
    twins.assert_feeds_agree("id, to_json(v)")


def test_older_parquet_layouts(twins):
    """INT96, two-level lists and the Julian calendar, under column mapping."""
    legacy = {
        "spark.sql.parquet.writeLegacyFormat": "true",
        "spark.sql.parquet.outputTimestampType": "INT96",
        "spark.sql.parquet.datetimeRebaseModeInWrite": "LEGACY",
        "spark.sql.parquet.int96RebaseModeInWrite": "LEGACY",
    }
    times = "TIMESTAMP '9999-12-31 23:59:59', TIMESTAMP '0001-01-01 00:00:00'"
    pair = "named_struct('a', id, 'b', DATE '1000-03-01')"
    columns = f"array({times}) AS times, array({pair}) AS l, map(id, {pair}) AS m"
    select = f"SELECT id, DATE '0001-01-01' AS d, {columns} FROM (VALUES (1), (2), (3)) AS s (id)"
    try:
        for key, value in legacy.items():
            twins.spark.conf.set(key, value)
        twins.by_spark(f"CREATE TABLE $t USING DELTA TBLPROPERTIES (delta.{NAMES}) AS {select}")
    finally:
        for key in legacy:
            twins.spark.conf.unset(key)
    twins.assert_agree("SELECT * FROM $t WHERE d = DATE '0001-01-01'")
    twins.by_lakebed(
        "ALTER TABLE $t RENAME COLUMN l.element.a TO z", "UPDATE $t SET id = 4 WHERE id = 2"
    )
    twins.assert_agree()
