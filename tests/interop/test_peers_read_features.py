"""Which peers read a table that lakebed has written with each feature. `spec/features.md` says the
same. A peer that is not listed must refuse the table, and not give other rows."""

import pytest
from samples import rows_of

ALL = {"delta_rs", "duckdb", "polars"}
NOT_POLARS = ALL - {"polars"}
# The feature's column and clause, a later statement, and the peers that read the result.
FEATURES = {
    "appendOnly": ("", "", "SET TBLPROPERTIES (delta.appendOnly = true)", ALL),
    "invariants": ("", "", "ALTER COLUMN id SET NOT NULL", ALL),
    "changeDataFeed": ("", "enableChangeDataFeed = true", None, ALL),
    "deletionVectors": ("", "enableDeletionVectors = true", None, ALL),
    "checkConstraints": ("", "", "ADD CONSTRAINT positive CHECK (id > 0)", ALL),
    "generatedColumns": (", x INT GENERATED ALWAYS AS (id + 1)", "", None, ALL),
    "identityColumns": (", x BIGINT GENERATED ALWAYS AS IDENTITY", "", None, ALL),
    "allowColumnDefaults": (", x INT DEFAULT 5", "", None, ALL),
    "columnMapping-name": ("", "columnMapping.mode = name", "RENAME COLUMN s.a TO b", NOT_POLARS),
    "columnMapping-id": ("", "columnMapping.mode = id", "RENAME COLUMN k TO part", NOT_POLARS),
    "typeWidening": ("", "enableTypeWidening = true", "ALTER COLUMN s.a TYPE BIGINT", {"duckdb"}),
    "timestampNtz": (", x TIMESTAMP_NTZ", "", None, ALL),
    "rowTracking": ("", "enableRowTracking = true", None, ALL),
    "inCommitTimestamp": ("", "enableInCommitTimestamps = true", None, ALL),
    "v2Checkpoint": ("", "checkpointPolicy = v2", None, NOT_POLARS),
    "vacuumProtocolCheck": ("", "feature.vacuumProtocolCheck = supported", None, NOT_POLARS),
    "materializePartitionColumns": (
        "",
        "feature.materializePartitionColumns = supported",
        None,
        ALL,
    ),
    "variantShredding": ("", "enableVariantShredding = true", None, set()),
    "clustering": ("", "", "CLUSTER BY (id)", ALL),
    "variantType": (", x VARIANT", "", None, ALL),
}


@pytest.mark.parametrize("feature", FEATURES)
def test_a_peer_reads_the_same_rows_or_refuses(lakebed, peer, tmp_path, feature):
    column, switch, alteration, readers = FEATURES[feature]
    table = f"delta.`{tmp_path}`"
    clauses = "" if feature == "clustering" else "PARTITIONED BY (k)"
    clauses += f" TBLPROPERTIES (delta.{switch})" if switch else ""
    rows = ", ".join(f"({i}, named_struct('a', {i}), {i % 2})" for i in range(1, 7))
    change = "x = parse_json('[1]')" if feature == "variantType" else "s.a = 0"
    # With column mapping, DuckDB reads a partition column as NULL unless it is the first, in
    # Spark's tables too.
    lakebed.run("sql", f"CREATE TABLE {table} (k INT, id INT, s STRUCT<a: INT>{column}) {clauses}")
    lakebed.run("sql", f"INSERT INTO {table} (id, s, k) VALUES {rows}")
    lakebed.run("sql", f"UPDATE {table} SET {change} WHERE id = 2")
    if alteration:
        lakebed.run("sql", f"ALTER TABLE {table} {alteration}")
    lakebed.run("checkpoint", tmp_path)

    name = peer.__name__.removeprefix("read_with_")
    if (name, feature) == ("duckdb", "variantType"):
        # It cannot hand a variant to Arrow.
        assert peer(tmp_path, "id = 2", "x::VARCHAR AS x").to_pylist() == [{"x": "[1]"}]
    elif name in readers:
        assert rows_of(peer(tmp_path, "id > 1")) == rows_of(lakebed.read(tmp_path, "id > 1"))
    else:
        with pytest.raises(Exception, match="(?i)support"):
            peer(tmp_path)
