//! OPTIMIZE: packing, ordering, purging and Bloom filters.

use lakebed::{ErrorKind, Options, Table};
use serde_json::json;

use crate::support::*;

async fn files(t: &Scratch) -> u64 {
    t.reopen().snapshot().await.unwrap().totals().await.unwrap().files
}

/// Every point of a square, in four files that each span all of it.
async fn scattered(clauses: &str) -> Scratch {
    let t =
        Scratch::after(&format!("CREATE TABLE $t (x INT, s STRUCT<y: STRING>) {clauses}")).await;
    for part in 0..4 {
        let rows = format!(
            "SELECT id % 100, named_struct('y', lpad(string(id DIV 100), 2, '0')) FROM range(10000) WHERE id % 7 % 4 = {part}"
        );
        t.sql(&format!("INSERT INTO $t {rows}")).await.unwrap();
    }
    t
}

#[tokio::test]
async fn small_files_are_packed_within_their_partitions_and_no_row_changes() {
    let t = Scratch::after(
        "CREATE TABLE $t (id INT, a INT, b STRING) PARTITIONED BY (a, b) TBLPROPERTIES (delta.appendOnly = true, delta.enableChangeDataFeed = true);
         INSERT INTO $t VALUES (1, 1, 'x'), (2, 2, 'x'), (3, 1, 'a/%20 b'), (4, NULL, 'x');
         INSERT INTO $t VALUES (5, 1, 'x'), (6, 2, 'x'), (7, 1, 'a/%20 b')",
    )
    .await;
    let rows = t.rows().await;
    let planned = t.table.optimize().dry_run(true).await.unwrap();
    assert_eq!((planned.committed, planned.files_removed, t.stored_files().len()), (false, 6, 7));

    assert!(t.sql("OPTIMIZE $t WHERE b = 'x'").await.unwrap()[0].starts_with("3|true|2|4|"));
    let changes = t.actions(3).into_iter().filter_map(|action| {
        Some(action.get("add").or(action.get("remove"))?["dataChange"].clone())
    });
    assert_eq!(changes.collect::<Vec<_>>(), vec![json!(false); 6]);
    assert_eq!(t.table.optimize().await.unwrap().files_removed, 2);
    assert!(!t.table.optimize().await.unwrap().committed);
    assert_eq!((files(&t).await, t.rows().await, t.feed(3).await), (4, rows, vec![]));
}

#[tokio::test]
async fn old_files_take_on_the_present_schema_and_rows_keep_their_ids() {
    let t = Scratch::after(
        "CREATE TABLE $t (id INT, s STRUCT<a: INT>) TBLPROPERTIES (delta.enableRowTracking = true, delta.enableTypeWidening = true);
         INSERT INTO $t VALUES (1, named_struct('a', 1)), (2, NULL);
         ALTER TABLE $t ADD COLUMNS (s.b STRING FIRST, n INT); ALTER TABLE $t ALTER COLUMN id TYPE BIGINT;
         INSERT INTO $t VALUES (3, named_struct('b', 'x', 'a', 3), 3)",
    )
    .await;
    let query = "SELECT *, _metadata.row_id, _metadata.row_commit_version FROM $t ORDER BY id";
    let before = t.sql(query).await.unwrap();
    for statement in ["OPTIMIZE $t", "OPTIMIZE $t ZORDER BY s.a, id"] {
        assert!(t.sql(statement).await.unwrap()[0].contains("true|1|"));
        assert_eq!(t.sql(query).await.unwrap(), before);
    }
}

#[tokio::test]
async fn z_order_lets_a_filter_on_either_column_skip_files_even_when_it_spills() {
    let t = scattered("").await;
    let rows = t.rows().await;
    let table = Table::at(&t.path, Options::default().sync(false).memory_limit(1 << 20)).unwrap();
    let zorder = || {
        table
            .optimize()
            .zorder_by([lakebed::col("X"), lakebed::col("s").field("y")])
            .target_file_size(1000)
    };
    let added = zorder().await.unwrap().files_added as usize;
    assert!(added > 16, "{added}");
    for condition in ["x = 37", "s.y = '81'"] {
        assert!(t.files_for(condition).await * 3 <= added, "{condition}");
    }
    assert_eq!(t.rows().await, rows);
    assert!(!zorder().await.unwrap().committed);
}

#[tokio::test]
async fn clustering_takes_only_what_is_new() {
    let t = scattered("CLUSTER BY (x, s.y) TBLPROPERTIES (delta.targetFileSize = 1000)").await;
    let first = t.table.optimize().await.unwrap();
    assert_eq!(t.action(first.version, "add")["clusteringProvider"], "liquid");
    assert!(t.files_for("x = 5").await * 4 < first.files_added as usize);
    t.table.checkpoint().await.unwrap();
    assert!(!t.reopen().optimize().await.unwrap().committed);

    t.sql("INSERT INTO $t VALUES (1, NULL); INSERT INTO $t VALUES (NULL, NULL)").await.unwrap();
    assert_eq!(t.table.optimize().await.unwrap().files_removed, 2);
    t.sql("ALTER TABLE $t CLUSTER BY (x)").await.unwrap();
    assert!(!t.table.optimize().await.unwrap().committed);
    t.sql("OPTIMIZE $t FULL").await.unwrap();
    assert!(t.files_for("x = 5").await <= 3);
    assert_eq!(t.sql("SELECT count(*), sum(x) FROM $t").await.unwrap(), ["10002|495001"]);
}

#[tokio::test]
async fn an_order_that_could_not_help_is_refused() {
    let t = Scratch::after("CREATE TABLE $t (total INT, late INT, k INT, l ARRAY<INT>) PARTITIONED BY (k) TBLPROPERTIES (delta.dataSkippingNumIndexedCols = 1); CREATE TABLE $u (a INT) CLUSTER BY (a)").await;
    t.assert_refuses(&[
        ("OPTIMIZE $t ZORDER BY (totl)", &["did you mean 'total'?"]),
        ("OPTIMIZE $t WHERE tootal > 1", &["did you mean 'total'?"]),
        ("OPTIMIZE $t ZORDER BY (k)", &["partition column"]),
        ("OPTIMIZE $t ZORDER BY (late)", &["no statistics"]),
        ("OPTIMIZE $t ZORDER BY (l)", &["no order"]),
        ("OPTIMIZE $u ZORDER BY (a)", &["clustered"]),
    ])
    .await;
    assert_fails(Scratch::new().table.optimize().await, ErrorKind::NotFound, &["no Delta table"]);
}

#[tokio::test]
async fn a_purge_rewrites_just_the_files_with_deleted_rows_or_dropped_columns() {
    let t = Scratch::after(
        "CREATE TABLE $t (id INT, l ARRAY<STRUCT<a: INT, secret: STRING>>) TBLPROPERTIES (delta.enableDeletionVectors = true, delta.columnMapping.mode = name);
         INSERT INTO $t SELECT id, array(named_struct('a', 1, 'secret', 'hunter2')) FROM range(100);
         INSERT INTO $t VALUES (100, NULL); DELETE FROM $t WHERE id = 7",
    )
    .await;
    let purged = t.table.optimize().purge(true).await.unwrap();
    assert_eq!((purged.files_removed, purged.rows_purged), (1, 1));
    assert!(t.action(purged.version, "add").get("deletionVector").is_none());
    assert!(t.sql("REORG TABLE $t APPLY (PURGE)").await.unwrap()[0].contains("false"));

    t.sql("ALTER TABLE $t DROP COLUMN l.element.secret; REORG TABLE $t APPLY (PURGE)")
        .await
        .unwrap();
    t.table.vacuum().retain(Default::default()).force(true).await.unwrap();
    let has_secret = |file: &std::path::PathBuf| {
        std::fs::read(file).unwrap().windows(7).any(|text| text == b"hunter2")
    };
    assert!(!t.stored_files().iter().any(has_secret));
    assert_eq!(t.rows().await.len(), 100);
}

#[tokio::test]
async fn files_stay_in_their_buckets() {
    let t = Scratch::after("CREATE TABLE $t CLUSTERED BY (id) INTO 4 BUCKETS AS SELECT id FROM range(100); INSERT INTO $t SELECT id FROM range(100); OPTIMIZE $t").await;
    assert_eq!(
        (files(&t).await, t.files_for("id = 5").await, t.select("id = 5").await.len()),
        (4, 1, 2)
    );
}

#[tokio::test]
async fn a_table_compacts_the_partitions_that_a_write_leaves_with_many_small_files() {
    let t = Scratch::after("CREATE TABLE $t (id INT, k INT) PARTITIONED BY (k) TBLPROPERTIES (delta.autoOptimize.autoCompact = true); INSERT INTO $t VALUES (0, 0); INSERT INTO $t VALUES (0, 0)").await;
    for id in 1..=50 {
        assert_eq!(files(&t).await, id + 1);
        let report = t.table.append(batch("id INT, k INT", json!([[id, 1]]))).await.unwrap();
        assert_eq!(report.version, id + 2);
    }
    assert_eq!((files(&t).await, t.rows().await.len()), (3, 52));
    assert_eq!(t.action(53, "commitInfo")["operationParameters"]["auto"], "true");
}

#[tokio::test]
async fn bloom_filters_let_lookups_and_merges_skip_files_whose_bounds_say_nothing() {
    let t = Scratch::after("CREATE TABLE $t (n SMALLINT, s STRING, d DATE, v INT) TBLPROPERTIES (lakebed.bloomFilterColumns = 'n,S,d')").await;
    for part in 0..2 {
        t.sql(&format!("INSERT INTO $t SELECT id, 'k' || id, date_add('2020-01-01', id), 0 FROM range({part}, 2000, 2)")).await.unwrap();
    }
    t.sql("UPDATE $t SET v = 1").await.unwrap();
    // Whoever reads the even rows now fails.
    let even = t.table.read().filter("n = 0").plan().await.unwrap().splits.remove(0).file;
    let mut bytes = std::fs::read(t.path.join(&even.path)).unwrap();
    let footer = parquet::file::metadata::ParquetMetaDataReader::new()
        .parse_and_finish(&bytes::Bytes::from(bytes.clone()))
        .unwrap();
    for (start, length) in footer.row_group(0).columns().iter().map(|column| column.byte_range()) {
        bytes[start as usize..][..length as usize].fill(0xFF);
    }
    std::fs::write(t.path.join(&even.path), bytes).unwrap();
    assert!(t.sql("SELECT * FROM $t WHERE n = 500").await.is_err());

    assert_eq!(t.sql("SELECT v FROM $t WHERE s = 'k501'").await.unwrap(), ["1"]);
    assert_eq!(t.sql("SELECT s FROM $t WHERE s IN ('k777', 'k5x')").await.unwrap(), ["k777"]);
    for (column, key) in [("n", "501"), ("s", "'k501'"), ("d", "date_add('2020-01-01', 501)")] {
        let merge = format!(
            "MERGE INTO $t t USING (SELECT {key} AS k) u ON t.{column} = u.k WHEN MATCHED THEN UPDATE SET v = v + 1"
        );
        assert!(t.sql(&merge).await.unwrap()[0].contains("true|1|1|"), "{column}");
    }
    t.assert_refuses(&[(
        "CREATE TABLE $u (x DOUBLE) TBLPROPERTIES (lakebed.bloomFilterColumns = x)",
        &["'x'", "integers"],
    )])
    .await;
}

#[tokio::test]
async fn unpartitioning_keeps_the_rows_the_rules_and_the_properties() {
    let t = Scratch::after(
        "CREATE TABLE $t (id LONG NOT NULL, k INT, b BOOLEAN) PARTITIONED BY (k, b)
         TBLPROPERTIES (owner = 'me', delta.appendOnly = true, delta.enableRowTracking = true);
         ALTER TABLE $t ADD CONSTRAINT positive CHECK (id >= 0);
         INSERT INTO $t SELECT id, nullif(id % 3, 0), id < 2 FROM range(6)",
    )
    .await;
    let before = t.rows().await;
    let report = t.table.optimize().unpartition(true).await.unwrap();
    assert_eq!((report.files_removed, report.files_added), (5, 1));
    assert_eq!(t.rows().await, before);
    let metadata = t.action(report.version, "metaData");
    assert_eq!(metadata["partitionColumns"], serde_json::json!([]));
    assert_eq!(metadata["configuration"]["owner"], "me");
    assert!(!t.table.optimize().await.unwrap().committed);
    t.assert_refuses(&[
        ("INSERT INTO $t VALUES (-1, 1, true)", &["positive"]),
        ("INSERT INTO $t VALUES (NULL, 1, true)", &["id"]),
    ])
    .await;
}
