//! Tables whose logs were made to do harm.

use std::fs;

use lakebed::{DataType, ErrorKind, Field, Options, Schema, Table};
use serde_json::json;

use crate::support::{Scratch, age, assert_fails, batch};

fn nested(depth: usize, wrap: fn(DataType) -> DataType) -> Schema {
    let deep = (0..depth).fold(DataType::Long, |inner, _| wrap(inner));
    Schema::new([Field::new("id", DataType::Long), Field::new("deep", deep)])
}

#[tokio::test]
async fn types_nest_as_deep_as_the_limit_and_no_deeper() {
    let in_struct = |inner| DataType::Struct(Schema::new([Field::new("x", inner)]));
    let in_array = |inner| DataType::Array { element: Box::new(inner), contains_null: true };
    for wrap in [in_struct, in_array] {
        let t = Scratch::new();
        assert_fails(
            Table::create(&t.path, nested(41, wrap)).await,
            ErrorKind::Unsupported,
            &["40 deep"],
        );
        Table::create(&t.path, nested(40, wrap)).await.unwrap();
        t.table.checkpoint().await.unwrap();
        assert_eq!(t.reopen().snapshot().await.unwrap().schema(), &nested(40, wrap));

        fs::remove_file(t.log_file(0, "checkpoint.parquet")).unwrap();
        for depth in [41, 150] {
            t.edit(0, "metaData", |metadata| {
                metadata["schemaString"] = nested(depth, wrap).to_json().into()
            });
            assert_fails(t.reopen().snapshot().await, ErrorKind::Unsupported, &["40 deep"]);
        }
    }
}

#[tokio::test]
async fn a_stored_expression_cannot_overflow_the_stack() {
    let t = Scratch::after("CREATE TABLE $t (id LONG)").await;
    let append_under = async |condition: String| {
        t.edit(0, "metaData", |metadata| {
            metadata["configuration"] = json!({"delta.constraints.c": condition})
        });
        t.reopen().append(batch("id LONG", json!([[1]]))).await
    };
    for link in [
        " - 1",
        " IS NULL",
        "::LONG",
        " % 7",
        "[0]",
        " LIKE 'a'",
        ".a",
        " OVERLAPS id",
        " NOT NULL",
    ] {
        let error =
            append_under(format!("id{} < 9", link.repeat(20_000))).await.unwrap_err().to_string();
        assert!(error.contains("limit") && error.len() < 1_000, "{link}: {error}");
    }
    assert_fails(append_under(" ".repeat(1 << 20)).await, ErrorKind::Unsupported, &["256 KB"]);
    assert_fails(append_under("(".repeat(900)).await, ErrorKind::InvalidInput, &["deeply"]);
    append_under(format!("id IN ({}1)", "-5, ".repeat(5_000))).await.unwrap();
    append_under(vec!["id = 1"; 500].join(" OR ")).await.unwrap();
    append_under(format!("id{} < 9", " % 7".repeat(998))).await.unwrap();
}

#[tokio::test]
async fn a_line_past_the_limit_is_not_written_either() {
    let t = Scratch::after("CREATE TABLE $t (id LONG)").await;
    let long = t.table.alter().set_property("note", "x".repeat(16 << 20)).await;
    assert_fails(long, ErrorKind::Unsupported, &["16 MB"]);
    t.table.alter().set_property("note", "x".repeat(15 << 20)).await.unwrap();
    assert_eq!(t.reopen().snapshot().await.unwrap().version(), 1);
}

#[tokio::test]
async fn no_path_in_the_log_leads_to_another_store() {
    let t = Scratch::after("CREATE TABLE $t AS SELECT 1 AS id").await;
    let add = t.action(0, "add");
    for url in [
        "s3://lake/f",
        "http://user:hidden@127.0.0.1:1/f?sig=hidden",
        "file://elsewhere/f",
        "S3A:/lake/f",
    ] {
        let vector =
            json!({"storageType": "p", "pathOrInlineDv": url, "sizeInBytes": 9, "cardinality": 0});
        for (field, value) in [("path", json!(url)), ("deletionVector", vector)] {
            t.edit(0, "add", |edited| {
                *edited = add.clone();
                edited[field] = value.clone();
            });
            let error = t.reopen().read().collect().await.unwrap_err().to_string();
            assert!(error.contains("another store") && !error.contains("hidden"), "{error}");
        }
    }
}

#[cfg(unix)]
#[tokio::test]
async fn cleanup_follows_no_link_out_of_the_table() {
    let t = Scratch::after("CREATE TABLE $t (id LONG); INSERT INTO $t VALUES (1)").await;
    let outside = t.file("precious.parquet", "rows");
    std::os::unix::fs::symlink(t.directory.path(), t.path.join("_delta_log/_sidecars")).unwrap();
    [outside.clone(), t.log_file(0, "json"), t.log_file(1, "json")]
        .iter()
        .for_each(|file| age(file, 90));
    t.reopen().checkpoint().await.unwrap();
    assert_eq!((t.log_file(0, "json").exists(), outside.exists()), (false, true));
}

#[test]
fn options_do_not_print_their_secrets() {
    let printed =
        format!("{:?}", Options::default().storage_option("aws_secret_access_key", "hidden"));
    assert!(printed.contains("aws_secret_access_key") && !printed.contains("hidden"));
}
