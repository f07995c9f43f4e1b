//! SQL statements.

use lakebed::{ErrorKind, Parameters, Value};

use crate::support::{Scratch, assert_fails, lines};

#[tokio::test]
async fn each_mention_of_a_table_reads_its_own_version() {
    let t = Scratch::after("CREATE TABLE $t USING delta AS SELECT 1 AS id; INSERT INTO $t VALUES (2); INSERT OVERWRITE TABLE $t VALUES (3)").await;
    let query = "WITH First AS (SELECT * FROM $t VERSION AS OF 0)
                 SELECT (SELECT sum(id) FROM first), sum(old.id), max(now.id) FROM $t VERSION AS OF 1 old, $t TIMESTAMP AS OF now() + INTERVAL 1 DAY AS now";
    assert_eq!(t.sql(query).await.unwrap(), ["1|3|3"]);
    assert_eq!(t.sql("SELECT * FROM $t TIMESTAMP AS OF '2200-01-01'").await.unwrap(), ["3"]);
    assert_fails(
        t.sql("SELECT * FROM $t VERSION AS OF 99").await,
        ErrorKind::NotFound,
        &["99", "latest is 2"],
    );
    assert_fails(
        t.sql("SELECT * FROM $t TIMESTAMP AS OF '2001-01-01'").await,
        ErrorKind::NotFound,
        &["earliest is version 0"],
    );
}

#[tokio::test]
async fn create_table_takes_sparks_clauses_in_any_order() {
    let create = "CREATE TABLE IF NOT EXISTS $t (id BIGINT NOT NULL, tags ARRAY<STRING>, m MAP<STRING, DECIMAL(9,2)>)
                  TBLPROPERTIES ('delta.checkpointInterval' = 5, team.name = 'data') USING DELTA PARTITIONED BY (day DATE)";
    let t = Scratch::after(create).await;
    assert_eq!(t.sql(create).await.unwrap(), ["0|false|0|0|0|0"]);
    let snapshot = t.table.snapshot().await.unwrap();
    assert_eq!(
        snapshot.schema().to_string(),
        "id long not null, tags array<string>, m map<string, decimal(9,2)>, day date"
    );
    assert_eq!(
        (snapshot.partition_columns(), snapshot.properties()["team.name"].as_str()),
        (vec!["day".into()], "data")
    );
    assert_fails(t.sql("CREATE TABLE $t (id INT)").await, ErrorKind::AlreadyExists, &[]);
    assert_fails(
        t.sql("CREATE TABLE $u (id INT CHECK (id > 0))").await,
        ErrorKind::InvalidInput,
        &["needs a name"],
    );
    assert_fails(
        t.sql("CREATE TABLE $u (id INT) USING parquet").await,
        ErrorKind::Unsupported,
        &["parquet"],
    );
}

#[tokio::test]
async fn insert_goes_by_position_and_converts_without_loss() {
    let t = Scratch::after(
        "CREATE TABLE $t (id INT, day DATE, price DECIMAL(5,2), x DOUBLE, note STRING)",
    )
    .await;
    t.sql("INSERT INTO $t VALUES (1, '2027-01-02', 1.5, 0.30000000000000004, 'it''s'), (2, NULL, 2, 1e-20, 'a\\tb')").await.unwrap();
    t.sql("INSERT INTO $t (note, id) SELECT 3, 3").await.unwrap();
    assert_eq!(
        t.rows().await,
        [
            "1|2027-01-02|1.50|0.30000000000000004|it's",
            "2|NULL|2.00|1e-20|a\tb",
            "3|NULL|NULL|NULL|3"
        ]
    );
    for (values, mention) in [
        ("(id) VALUES (7.99)", "7.99"),
        ("(price) VALUES (1.239)", "1.239"),
        ("(day) VALUES ('soon')", "soon"),
        ("VALUES (1)", "5 columns"),
        ("(nope) VALUES (1)", "nope"),
    ] {
        assert_fails(
            t.sql(&format!("INSERT INTO $t {values}")).await,
            ErrorKind::InvalidInput,
            &[mention],
        );
    }
    assert_eq!(t.version().await, 2);
    assert_fails(t.sql("INSERT INTO $u VALUES (1)").await, ErrorKind::NotFound, &["/u"]);
}

#[tokio::test]
async fn doubles_never_pass_through_decimals_nor_timestamps_through_nanoseconds() {
    let t = Scratch::after(
        "CREATE TABLE $t (id LONG, x DOUBLE, d DECIMAL(9,1), at TIMESTAMP);
         INSERT INTO $t VALUES (1, 1e-20, 0.0, '9999-12-31'), (2, 1e300, 0.5, NULL), (3, 0.30000000000000004, 0.3, NULL)",
    )
    .await;
    t.assert_selects(&[
        ("x > 0.0", &["1", "2", "3"]),
        ("x = 0.3", &[]),
        ("x IN (0.30000000000000004, 7.5)", &["3"]),
        ("x > d", &["1", "2", "3"]),
        ("x BETWEEN 0.0 AND 0.1", &["1"]),
        ("coalesce(x, 0.5) > 1", &["2"]),
        ("CASE WHEN id > 0 THEN x ELSE 0.5 END > 0", &["1", "2", "3"]),
        ("at IN ('9999-12-31', '2024-01-01')", &["1"]),
    ])
    .await;
    assert_eq!(
        t.sql("SELECT x FROM $t WHERE id = 1 UNION ALL SELECT 0.5 ORDER BY 1").await.unwrap(),
        ["1e-20", "0.5"]
    );
    assert!(t.sql("SELECT id FROM $t WHERE x IN (SELECT d FROM $t)").await.unwrap().is_empty());
    assert_eq!(t.sql("SELECT 7 / 2, 0.1 + 0.2").await.unwrap(), ["3.5|0.3"]);
}

#[tokio::test]
async fn integer_overflow_is_an_error() {
    let t = Scratch::after("CREATE TABLE $t (id LONG, i INT); INSERT INTO $t VALUES (9223372036854775807, 2147483647), (1, NULL)").await;
    for query in [
        "SELECT id + 1 FROM $t",
        "SELECT i * i FROM $t",
        "INSERT INTO $t (id) SELECT -2 - id FROM $t",
    ] {
        assert_fails(t.sql(query).await, ErrorKind::InvalidInput, &["overflow"]);
    }
    for query in ["SELECT sum(id) FROM $t", "SELECT sum(id) OVER () FROM $t"] {
        assert_fails(t.sql(query).await, ErrorKind::InvalidInput, &["9223372036854775808"]);
    }
    assert_fails(t.sql("SELECT id / (id - id) FROM $t").await, ErrorKind::InvalidInput, &["zero"]);
    let sums = "SELECT id, sum(DISTINCT id), sum(sum(id)) OVER (ORDER BY id) FROM $t WHERE id < 5 GROUP BY ROLLUP (id) HAVING sum(id) > 0 ORDER BY id";
    assert_eq!(t.sql(sums).await.unwrap(), ["NULL|1|1", "1|1|2"]);
    let grouped = "SELECT i + 1L, sum(id - 1) FROM $t GROUP BY i + 1L ORDER BY i + 1L LIMIT 1 + 1";
    assert_eq!(t.sql(grouped).await.unwrap(), ["NULL|0", "2147483648|9223372036854775806"]);
    assert_eq!(t.sql("SELECT 1 FROM $t").await.unwrap(), ["1", "1"]);
}

#[tokio::test]
async fn set_operations_with_all_count_duplicates() {
    let t = Scratch::after("CREATE TABLE $t (n INT, s STRING); INSERT INTO $t VALUES (1, 'a'), (1, 'a'), (1, 'a'), (2, NULL), (2, NULL)").await;
    for (query, expected) in [
        ("(VALUES (1), (1)) EXCEPT ALL (VALUES (1))", &["1"][..]),
        ("(VALUES (1), (1)) INTERSECT ALL (VALUES (1))", &["1"]),
        (
            "SELECT * FROM $t EXCEPT ALL (VALUES (1.0, 'a'), (2, NULL), (3, 'c')) ORDER BY n",
            &["1|a", "1|a", "2|NULL"],
        ),
        (
            "SELECT * FROM $t INTERSECT ALL SELECT * FROM $t EXCEPT ALL SELECT DISTINCT * FROM $t WHERE n = 1 ORDER BY n",
            &["1|a", "1|a", "2|NULL", "2|NULL"],
        ),
        ("SELECT n FROM $t EXCEPT SELECT 1", &["2"]),
        ("SELECT count(*) FROM $t a LEFT SEMI JOIN (SELECT 1 AS n) b ON a.n <=> b.n", &["3"]),
    ] {
        assert_eq!(t.sql(query).await.unwrap(), expected, "{query}");
    }
}

#[tokio::test]
async fn times_are_microseconds_and_whole_numbers_cast_as_seconds() {
    let t = Scratch::after(
        "CREATE TABLE $t AS SELECT now() AS at; INSERT INTO $t VALUES (current_timestamp())",
    )
    .await;
    assert_eq!(t.sql("SELECT count(*) FROM $t WHERE at <= now()").await.unwrap(), ["2"]);
    let casts = "SELECT CAST(1700000000 AS TIMESTAMP), CAST(TIMESTAMP '1970-01-02' AS BIGINT)";
    assert_eq!(t.sql(casts).await.unwrap(), ["2023-11-14T22:13:20Z|86400"]);
    assert_fails(
        t.sql("SELECT date_format(at, 'yyyy-ww') FROM $t").await,
        ErrorKind::Unsupported,
        &["date_format", "'ww'"],
    );
}

#[tokio::test]
async fn result_columns_are_named_as_typed_and_each_differently() {
    let t = Scratch::after(
        "CREATE TABLE $u AS SELECT 1 AS id;
         CREATE TABLE $t AS SELECT a.id, b.id, CAST(a.id AS STRING), count(*), count(*) FROM $u a JOIN $u b ON a.id = b.id GROUP BY a.id, b.id ORDER BY count(*)",
    ).await;
    let schema = t.table.snapshot().await.unwrap().schema().to_string();
    assert_eq!(
        schema,
        "id integer, id_1 integer, `CAST(a.id AS STRING)` string, `count(*)` long, `count(*)_1` long"
    );
}

#[tokio::test]
async fn what_is_not_supported_is_refused_before_anything_runs() {
    let t = Scratch::after("CREATE TABLE $t AS SELECT 1 AS id").await;
    for statement in ["DROP TABLE $t", "UPDATE $t SET id = 2 FROM $u", "COPY (SELECT 1) TO 'x'"] {
        assert_fails(
            t.sql(&format!("INSERT INTO $t VALUES (2); {statement}")).await,
            ErrorKind::Unsupported,
            &[],
        );
    }
    assert_fails(
        t.sql("INSERT INTO $t VALUES (2);\nSELECT * FROM").await,
        ErrorKind::InvalidInput,
        &["syntax"],
    );
    assert_fails(t.sql("SELECT * FROM orders").await, ErrorKind::NotFound, &["orders", "delta.`"]);
    assert_fails(
        t.table.read().filter("id = 1; DROP TABLE x").collect().await,
        ErrorKind::InvalidInput,
        &["syntax"],
    );
    assert_fails(
        t.table.read().filter("(".repeat(5000)).collect().await,
        ErrorKind::InvalidInput,
        &[],
    );
    assert_eq!(t.version().await, 0);
}

#[tokio::test]
async fn casts_and_functions_give_sparks_values_where_datafusions_differ() {
    let t = Scratch::after(
        "CREATE TABLE $t (ms LONG, x DOUBLE, f FLOAT, text STRING, last DATE, s STRUCT<In: INT>);
         INSERT INTO $t VALUES (1704067201500, 1.005, 0.1, '2024-01-01T23:00:00-05:00', '9999-12-31', named_struct('in', 1))",
    ).await;
    for (expression, value) in [
        ("CAST(ms / 1000 AS TIMESTAMP)", "2024-01-01T00:00:01.500Z"),
        ("CAST(1.25 AS TIMESTAMP)", "1970-01-01T00:00:01.250Z"),
        ("CAST(CAST(ms / 1000 AS TIMESTAMP) AS DOUBLE)", "1704067201.5"),
        ("CAST(CAST(-0.5 AS TIMESTAMP) AS BIGINT)", "-1"),
        ("round(x, 2)", "1.01"),
        ("round(-x * 1000, -1)", "-1000.0"),
        ("CAST(-x AS DECIMAL(5, 2))", "-1.01"),
        ("TRY_CAST(x * 1000 AS DECIMAL(5, 2))", "NULL"),
        ("f * 1.1", "0.11000000163912774"),
        ("sqrt(CAST(2 AS FLOAT))", "1.4142135623730951"),
        ("CAST(text AS DATE)", "2024-01-01"),
        ("CAST(text AS TIMESTAMP_NTZ)", "2024-01-01T23:00:00"),
        (r"'José' RLIKE '^[\\w-]+$'", "false"),
        ("length(CAST('é' AS BINARY))", "2"),
        ("date_add(last, -1)", "9999-12-30"),
        ("trunc(last, 'quarter')", "9999-10-01"),
        ("date_format(date_trunc('week', last), 'yyyy-MM-dd E')", "9999-12-27 Mon"),
        ("size(array(1, 2))", "2"),
    ] {
        let found = t.sql(&format!("SELECT {expression} FROM $t")).await;
        assert_eq!(
            found.map_err(|error| error.to_string()),
            Ok(vec![value.to_owned()]),
            "{expression}"
        );
    }
    t.assert_refuses(&[("SELECT CAST(x * 1000 AS DECIMAL(5, 2)) FROM $t", &["TRY_CAST"])]).await;
    t.sql("CREATE TABLE $u AS SELECT s.in FROM $t").await.unwrap();
    assert_eq!(t.sql("SELECT `in` FROM $u").await.unwrap(), ["1"]);
}

#[tokio::test]
async fn parameters_are_values_and_never_sql() {
    let t = Scratch::after("CREATE TABLE t (s STRING, n DECIMAL(5, 2), d DATE, v VARIANT)").await;
    let (session, text) = (t.session(), "'); DROP TABLE t; -- \\ ? :s");
    let row = Parameters::new()
        .named("s", text)
        .named("table", "T")
        .positional(Value::Decimal { unscaled: -5, scale: 2 })
        .positional(Value::Date(0));
    let script = r#"INSERT INTO IDENTIFIER(:table) VALUES (:s, ?, ?, parse_json('{"s": 7}')); SELECT s, n, d, v:s FROM t WHERE s = :s"#;
    assert_eq!(
        lines(&session.sql_with(script, &row).await.unwrap().collect().await.unwrap()),
        [format!("{text}|-0.05|1970-01-01|7")]
    );
    let name = Parameters::new().named("t", "t; DROP TABLE t");
    assert_fails(
        session.sql_with("SELECT * FROM IDENTIFIER(:t)", &name).await,
        ErrorKind::InvalidInput,
        &["not a name"],
    );
    assert_fails(session.sql_with("SELECT ?", &name).await, ErrorKind::InvalidInput, &["no value"]);
    assert_fails(session.sql_with("SELECT 1 + :n", &name).await, ErrorKind::InvalidInput, &[":n"]);
    assert_eq!(
        t.run(&["sql", "SELECT :n + 1 AS m FROM t LIMIT :n", "--param", "n=2", "--format", "csv"]),
        "m\n3\n"
    );
}

#[tokio::test]
async fn a_script_stops_at_its_first_error_and_names_the_line() {
    let t = Scratch::new();
    let script = "CREATE TABLE $t (id INT);\n-- a comment; with a semicolon\nSELECT 1 DIV id FROM range(1);\nINSERT INTO $t VALUES (1)";
    assert_fails(t.sql(script).await, ErrorKind::InvalidInput, &["line 3", "zero"]);
    assert_eq!(t.version().await, 0);
}

#[tokio::test]
async fn explain_shows_three_plans_and_the_files_read() {
    let t = Scratch::after(
        "CREATE TABLE $t PARTITIONED BY (k) AS SELECT id, id % 4 AS k FROM range(8)",
    )
    .await;
    let plans = t.sql("EXPLAIN SELECT id FROM $t WHERE k = 1").await.unwrap();
    let kinds: Vec<_> = plans.iter().map(|row| row.split('|').next().unwrap()).collect();
    assert_eq!(kinds, ["parsed_plan", "optimized_plan", "physical_plan", "files_read"]);
    assert!(plans[3].ends_with("1 of 4 files"), "{plans:?}");
}

#[tokio::test]
async fn an_overwrite_can_be_set_to_replace_only_its_own_partitions() {
    let t =
        Scratch::after("CREATE TABLE $t PARTITIONED BY (k) AS SELECT id, id AS k FROM range(2)")
            .await;
    t.sql(
        "SET spark.sql.sources.partitionOverwriteMode = dynamic; INSERT OVERWRITE $t VALUES (7, 1)",
    )
    .await
    .unwrap();
    assert_eq!(t.rows().await, ["0|0", "7|1"]);
}
