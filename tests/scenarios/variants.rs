//! Variant columns, and void ones.

use std::sync::Arc;

use lakebed::ErrorKind;
use lakebed::arrow::array::{ArrayRef, BinaryArray, Int64Array, StringArray, StructArray};
use lakebed::arrow::datatypes::DataType as ArrowType;
use parquet_variant_compute::{ShreddedSchemaBuilder, json_to_variant, shred_variant};
use serde_json::json;

use crate::support::{Scratch, assert_fails, columns};

const DOCUMENT: &str = r#"{"big":12345678901234567890.123,"day":"2024-01-02","list":[1,{"a b":true}],"n":"42","none":null}"#;

#[tokio::test]
async fn json_goes_in_and_comes_out_exactly_through_every_change() {
    let script = format!(
        "CREATE TABLE $t (id INT, v VARIANT, s STRUCT<inner: ARRAY<VARIANT>>) $p;
         INSERT INTO $t SELECT 1, parse_json('{DOCUMENT}'), named_struct('inner', [parse_json('1.50'), NULL]);
         INSERT INTO $t (id, v) VALUES (2, parse_json('null')), (3, NULL), (4, CAST(7 AS VARIANT))"
    );
    for t in Scratch::both_ways(&script).await {
        assert!(
            t.action(0, "protocol")["readerFeatures"]
                .as_array()
                .unwrap()
                .contains(&json!("variantType"))
        );
        t.sql(r#"UPDATE $t SET v = parse_json('{"id":' || id || '}') WHERE id = 4; DELETE FROM $t WHERE is_variant_null(v)"#).await.unwrap();
        assert_eq!(
            t.rows().await,
            [
                format!(r#"1|{DOCUMENT}|{{"inner":[1.5,null]}}"#).as_str(),
                "3|NULL|NULL",
                r#"4|{"id":4}|NULL"#
            ]
        );
        assert_eq!(t.feed(4).await, ["2|null|NULL|delete|4"]);
        t.sql("CREATE TABLE $u AS SELECT CASE WHEN id = 4 THEN v END AS v FROM $t").await.unwrap();
        assert_eq!(
            t.sql("SELECT to_json(v) FROM $u WHERE v IS NOT NULL").await.unwrap(),
            [r#"{"id":4}"#]
        );
    }
}

#[tokio::test]
async fn variant_get_follows_a_path_and_casts() {
    let t =
        Scratch::after(&format!("CREATE TABLE $t AS SELECT parse_json('{DOCUMENT}') AS v")).await;
    for (expression, value) in [
        ("variant_get(v, '$.big', 'decimal(25,3)')", "12345678901234567890.123"),
        ("variant_get(v, '$.list[0]', 'int') + 1", "2"),
        (r#"variant_get(v, '$.list[1]["a b"]', 'boolean')"#, "true"),
        ("variant_get(v, '$.n', 'bigint')", "42"),
        ("variant_get(v, '$.day', 'date')", "2024-01-02"),
        ("variant_get(v, '$.day', 'string')", "2024-01-02"),
        ("variant_get(v, '$.list', 'string')", r#"[1,{"a b":true}]"#),
        ("variant_get(v, '$.none', 'string')", "NULL"),
        ("variant_get(v, '$.none')", "null"),
        ("variant_get(v, '$.absent.deeper', 'int')", "NULL"),
        ("try_variant_get(v, '$.day', 'int')", "NULL"),
        ("CAST(variant_get(v, '$.list[0]') AS DOUBLE)", "1.0"),
        ("try_parse_json('{')", "NULL"),
        (
            "CAST(v AS STRUCT<n: INT, day: DATE, absent: INT>)",
            r#"{"n":42,"day":"2024-01-02","absent":null}"#,
        ),
        ("variant_get(v, '$.list', 'array<string>')[0]", "1"),
        ("try_variant_get(v, '$.list', 'array<int>')", "[1,null]"),
        ("variant_get(v, '$.list[1]', 'map<string, string>')", r#"{"a b":"true"}"#),
        ("v:list[1]['a b']::BOOLEAN", "true"),
        ("v:n", r#""42""#),
        ("concat(v:n::STRING, coalesce(v:N::STRING, '-'), coalesce(v:value::STRING, '-'))", "42--"),
    ] {
        assert_eq!(
            t.sql(&format!("SELECT {expression} FROM $t")).await.unwrap(),
            [value],
            "{expression}"
        );
    }
    t.assert_refuses(&[
        ("SELECT variant_get(v, '$.day', 'int') FROM $t", &["2024-01-02", "try_variant_get"]),
        ("SELECT variant_get(v, '$.list', 'array<int>') FROM $t", &["a b", "not a valid integer"]),
        ("SELECT variant_get(v, 'day') FROM $t", &["not a path"]),
        ("SELECT variant_get(1, '$') FROM $t", &["takes a variant"]),
        ("SELECT parse_json('{\"a\": }')", &["is not JSON"]),
        ("INSERT INTO $t VALUES (1)", &["parse_json"]),
        ("INSERT INTO $t VALUES ('[1]')", &["parse_json"]),
        ("UPDATE $t SET v = '[1]'", &["parse_json"]),
        ("CREATE TABLE $u (id INT, v VARIANT) PARTITIONED BY (v)", &["variant"]),
    ])
    .await;
}

#[tokio::test]
async fn shredded_values_are_put_together_and_survive_a_rewrite() {
    let t = Scratch::after(
        "CREATE TABLE $t (id LONG, v VARIANT) TBLPROPERTIES (delta.enableVariantShredding = true)",
    )
    .await;
    let documents = [Some(r#"{"a":1,"b":"x"}"#), Some(r#"{"a":"text"}"#), Some("[2]"), None];
    let texts: ArrayRef = Arc::new(StringArray::from(documents.to_vec()));
    let layout =
        ShreddedSchemaBuilder::default().with_path("a", &ArrowType::Int64).unwrap().build();
    let shredded = shred_variant(&json_to_variant(&texts).unwrap(), &layout).unwrap();
    let rows = columns([
        ("id", Arc::new(Int64Array::from(vec![1, 2, 3, 4]))),
        ("v", Arc::new(shredded.into_inner())),
    ]);
    t.put_foreign_file(1, &rows, Default::default());
    assert_eq!(t.select("try_variant_get(v, '$.a', 'int') = 1").await, ["1"]);
    t.sql("UPDATE $t SET id = 5 WHERE id = 4").await.unwrap();
    assert_eq!(t.rows().await, [r#"1|{"a":1,"b":"x"}"#, r#"2|{"a":"text"}"#, "3|[2]", "5|NULL"]);
}

#[tokio::test]
async fn files_load_into_a_variant_column_and_malformed_bytes_do_not() {
    let t = Scratch::after("CREATE TABLE $t (id LONG, v VARIANT)").await;
    t.file(
        "a.json",
        "{\"id\":1,\"v\":{\"a\":[1,\"x\"]}}\n{\"id\":2,\"v\":\"text\"}\n{\"id\":3,\"v\":null}",
    );
    t.file("b.csv", "id,v\n4,\"[1,2]\"");
    for file in ["a.json", "b.csv"] {
        t.run(&["write", "t", file, "--mode", "append"]);
    }
    assert_eq!(t.rows().await, [r#"1|{"a":[1,"x"]}"#, r#"2|"text""#, "3|NULL", "4|[1,2]"]);
    assert_eq!(
        t.run(&["read", "t", "--where", "id = 4", "--format", "json"]),
        "{\"id\":4,\"v\":[1,2]}\n"
    );

    let noise: ArrayRef = Arc::new(BinaryArray::from(vec![&b"\xff\xff"[..]]));
    let malformed =
        StructArray::try_from(vec![("metadata", noise.clone()), ("value", noise)]).unwrap();
    assert_fails(
        t.table.append(columns([("v", Arc::new(malformed))])).await,
        ErrorKind::InvalidInput,
        &["'v'", "malformed"],
    );
}

#[tokio::test]
async fn a_void_column_reads_as_null_and_is_left_out_of_new_files() {
    let t = Scratch::after("CREATE TABLE $t (id LONG); INSERT INTO $t VALUES (1), (2)").await;
    t.edit(0, "metaData", |metadata| {
        let void = r#",{"name":"nothing","type":"void","nullable":true,"metadata":{}}]}"#;
        metadata["schemaString"] =
            metadata["schemaString"].as_str().unwrap().replace("]}", void).into();
    });
    t.sql("INSERT INTO $t VALUES (3, NULL); UPDATE $t SET id = 4 WHERE id = 2; ALTER TABLE $t ADD COLUMN n INT").await.unwrap();
    assert_eq!(t.rows().await, ["1|NULL|NULL", "3|NULL|NULL", "4|NULL|NULL"]);
    t.assert_selects(&[("nothing IS NULL AND id < 3", &["1"]), ("nothing = 1", &[])]).await;
    t.assert_refuses(&[("INSERT INTO $t VALUES (5, 'x', 1)", &["'nothing' is void"])]).await;
}
