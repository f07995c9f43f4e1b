//! Which files are loaded, in which formats, and with what columns.

use std::path::PathBuf;

use lakebed::{BatchWriter, ErrorKind, FileFormat, FileReader, Schema};
use serde_json::json;

use crate::support::{Scratch, assert_fails, batch, load, load_text, sorted};

#[tokio::test]
async fn files_match_by_name_and_take_the_tables_types() {
    let t = Scratch::after("CREATE TABLE $t (id STRING, price DECIMAL(5,2))").await;
    t.file("in/a.csv", "ID,price\n1,1.5\n");
    t.file("in/b.csv", "price,id\n2,2\n");
    t.file("in/_SUCCESS", "");
    for pattern in ["in", "in/*"] {
        load(&t, FileReader::new([t.directory.path().join(pattern)])).await.unwrap();
    }
    assert_eq!(t.rows().await, ["1|1.50", "1|1.50", "2|2.00", "2|2.00"]);
    t.file("in/c.csv", "id,cost\n3,3\n");
    assert_fails(
        load(&t, FileReader::new([t.directory.path().join("in")])).await,
        ErrorKind::InvalidInput,
        &["c.csv", "cost"],
    );
    for table in [t.path.clone(), t.path.join("*.parquet")] {
        assert_fails(
            load(&t, FileReader::new([table])).await,
            ErrorKind::InvalidInput,
            &["Delta table"],
        );
    }
    let merged = FileReader::new([t.directory.path().join("in")]).option("mergeSchema", "true");
    let (schema, rows) = load(&Scratch::new(), merged).await.unwrap();
    assert_eq!((&*schema, &*rows[2]), ("ID long, price double, cost long", "3|NULL|3"));
    assert_fails(
        load(&t, FileReader::new(["nowhere.csv"])).await,
        ErrorKind::NotFound,
        &["nowhere.csv"],
    );
    let reader = FileReader::new([t.file("a.csv", "id\n1\n")]).option("seperator", ";");
    assert_fails(load(&t, reader).await, ErrorKind::Unsupported, &["seperator", "sep, "]);
}

#[tokio::test]
async fn partition_folders_give_columns() {
    let t = Scratch::new();
    t.file("hive/day=2024-01-05/city=New%20York/a.csv", "id\n1\n");
    t.file("hive/day=2024-01-06/city=__HIVE_DEFAULT_PARTITION__/a.csv", "id\n2\n");
    t.file("hive/_temporary/day=2024-01-07/city=x/a.csv", "id\n3\n");
    let reader = |pattern: &str| FileReader::new([t.directory.path().join(pattern)]);
    let all = (
        "id long, day date, city string".to_owned(),
        vec!["1|2024-01-05|New York".to_owned(), "2|2024-01-06|NULL".into()],
    );
    for pattern in ["hive", "hive/*", "hive/*/*/*.csv", "hive/**/*.csv"] {
        assert_eq!(load(&Scratch::new(), reader(pattern)).await.unwrap(), all, "{pattern}");
    }
    let one_day = || reader("hive/day=2024-01-05");
    assert_eq!(load(&Scratch::new(), one_day()).await.unwrap().1, ["1|New York"]);
    let base = t.directory.path().join("hive").display().to_string();
    assert_eq!(
        load(&Scratch::new(), one_day().option("basePath", base)).await.unwrap().1,
        all.1[..1]
    );
    t.file("hive/day=2024-01-08/a.csv", "id\n4\n");
    assert_fails(
        load(&t, reader("hive")).await,
        ErrorKind::InvalidInput,
        &["day, city", "day=2024-01-08"],
    );
}

#[tokio::test]
async fn text_is_a_row_for_each_line_and_a_table_is_a_format_too() {
    let t = Scratch::new();
    let reader = FileReader::new([t.file("a.log", "1,2\r\n\n\"x\n")]).format(FileFormat::Text);
    let expected = load(&t, reader).await.unwrap();
    assert_eq!(expected, ("value string".into(), vec!["".into(), "\"x".into(), "1,2".into()]));
    t.sql("DELETE FROM $t").await.unwrap();
    let reader = FileReader::new([&t.path]).format(FileFormat::Delta).option("versionAsOf", "0");
    assert_eq!(load(&Scratch::new(), reader).await.unwrap(), expected);
}

#[tokio::test]
async fn csv_options_and_a_given_schema() {
    let t = Scratch::new();
    let reader =
        FileReader::new([t.file("data.txt", "# exported\n1|NA|'a|b'\n")]).format(FileFormat::Csv);
    let options =
        [("header", "false"), ("sep", "|"), ("nullValue", "NA"), ("quote", "'"), ("comment", "#")];
    let reader = options.into_iter().fold(reader, |reader, (key, value)| reader.option(key, value));
    let loaded =
        load(&t, reader.schema(Schema::from_ddl("id SHORT NOT NULL, day DATE, v STRING").unwrap()))
            .await
            .unwrap();
    assert_eq!(loaded, ("id short not null, day date, v string".into(), vec!["1|NULL|a|b".into()]));
}

#[tokio::test]
async fn json_keeps_its_structure_and_every_digit() {
    let lines = r#"{"id": 1, "big": 1234567890123456789012345, "s": {"a": [1, 2.5]}}

{"id": 2, "s": {"b": true}, "code": "007", "none": null}"#;
    let (schema, rows) = load_text("a.jsonl", lines).await.unwrap();
    assert_eq!(
        schema,
        "id long, big string, s struct<a array<double>, b boolean>, code string, none string"
    );
    assert_eq!(
        rows,
        [
            r#"1|1234567890123456789012345|{"a":[1.0,2.5],"b":null}|NULL|NULL"#,
            r#"2|NULL|{"a":null,"b":true}|007|NULL"#
        ]
    );
}

#[tokio::test]
async fn what_is_written_in_each_format_loads_again() {
    let ddl = "id LONG, x DOUBLE, d DECIMAL(38,2), s STRING, b BINARY, at TIMESTAMP, n STRUCT<a: ARRAY<DATE>, m: MAP<INT, STRING>>";
    let rows = batch(
        ddl,
        json!([
            [
                1,
                "NaN",
                "123456789012345678901234567890.12",
                "a,\"b\"\r\n\t",
                "00ff",
                "2027-01-02T03:04:05.000006Z", {"a": ["2027-01-02", null], "m": {"1": "x\"y"}} ],
            [2, "-inf"]
        ]),
    );
    for extension in ["csv", "tsv", "json", "parquet", "arrow"] {
        let t = Scratch::after(&format!("CREATE TABLE $t ({ddl})")).await;
        let (mut bytes, name) = (Vec::new(), PathBuf::from(format!("out.{extension}")));
        let mut writer =
            BatchWriter::new(&mut bytes, FileFormat::of_path(&name).unwrap(), &rows.schema())
                .unwrap();
        writer.write(&rows).unwrap();
        writer.finish().unwrap();
        let loaded =
            load(&t, FileReader::new([t.file(name.to_str().unwrap(), bytes)])).await.unwrap();
        assert_eq!(loaded.1, sorted(std::slice::from_ref(&rows)), "{extension}");
    }
}
