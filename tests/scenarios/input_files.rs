//! Loading CSV, JSON Lines, Parquet and Arrow files.

use std::io::Write;
use std::path::PathBuf;

use lakebed::{BatchWriter, ErrorKind, FileFormat, FileReader, Result, Schema};
use serde_json::json;

use crate::support::{Scratch, assert_fails, batch, sorted};

async fn load(t: &Scratch, mut reader: FileReader) -> Result<(String, Vec<String>)> {
    if t.table.exists().await? {
        reader = reader.types_from(t.table.snapshot().await?.schema().clone());
    }
    t.table.append(reader.load().await?).await?;
    Ok((t.table.snapshot().await?.schema().to_string(), t.rows().await))
}

async fn load_text(name: &str, contents: impl AsRef<[u8]>) -> Result<(String, Vec<String>)> {
    let t = Scratch::new();
    load(&t, FileReader::new([t.file(name, contents)])).await
}

#[tokio::test]
async fn csv_as_people_save_it_gives_the_clean_files_result() {
    let clean = "id,name,day\n1,\"a \"\"b\"\"\nc\",2027-01-02\n2,,\n";
    let expected = load_text("a.csv", clean).await.unwrap();
    assert_eq!(
        expected,
        (
            "id long, name string, day date".into(),
            vec!["1|a \"b\"\nc|2027-01-02".into(), "2|NULL|NULL".into()]
        )
    );
    let variants = [
        clean.replace(',', ";"),
        clean.replace(',', "\t"),
        format!("\u{FEFF}{}", clean.replace("y\n", "y\r\n").replace("2\n", "2\r\n")),
        format!("\n\n{}\n,,\n", clean.replace("2,,", "\n2,,")),
        clean.replace("id,name", " id , name").trim_end().to_owned(),
    ];
    for variant in variants {
        assert_eq!(load_text("a.CSV", &variant).await.unwrap(), expected, "{variant:?}");
    }
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), Default::default());
    gzip.write_all(clean.as_bytes()).unwrap();
    assert_eq!(load_text("a.csv.gz", gzip.finish().unwrap()).await.unwrap(), expected);
}

#[tokio::test]
async fn inference_sees_the_whole_file() {
    let rows: String = (0..30_000).map(|id| format!("{id},{id},\n")).collect();
    let (schema, rows) = load_text("a.csv", format!("a,b,c\n{rows}0.5,007,\n")).await.unwrap();
    assert_eq!(schema, "a double, b string, c string");
    assert!(rows.contains(&"0.5|007|NULL".to_owned()));
}

#[tokio::test]
async fn a_bad_record_is_named_by_file_line_and_column() {
    let cases: [(&str, &[u8], &[&str]); 13] = [
        ("a.csv", b"id,v\n1,\"x\n2,\"y\"\n3,z\n", &["line 2", "closing quote"]),
        ("a.csv", b"id,v\n1,5\" pipe\n2,\"a \\\"b\\\"\"\n", &["line 3", "escape"]),
        ("a.csv", b"id,v\n1,a\n\n1.5,b\n", &["a.csv", "line 4", "'id'", "1.5"]),
        ("a.csv", b"id,v\r\n1,a\r\nx,b\r\n", &["line 3", "'id'"]),
        ("a.csv", b"id,v\n1,a\n,b\n", &["line 3", "NOT NULL"]),
        ("a.csv", b"id,v\n1,a,b\n", &["line 2", "3 fields"]),
        ("a.csv", b"id,v\n1,\"open\n2,b\n3,c\n", &["line 2", "quote"]),
        ("a.csv", b"id,v\n1,caf\xE9\n", &["line 2", "UTF-8"]),
        ("a.csv", b"", &["a.csv", "empty"]),
        ("a.jsonl", b"{\"id\":1}\n{\"id\":1.9}\n", &["a.jsonl", "line 2", "'id'", "1.9"]),
        ("a.jsonl", b"{\"id\":1}\n{\"id\":\n", &["line 2"]),
        ("a.json", b"[{\"id\":1}]", &["line 1", "one whole JSON object"]),
        ("a.parquet", b"id,v\n1,a\n2,b\n", &["a.parquet"]),
    ];
    let t = Scratch::after("CREATE TABLE $t (id LONG NOT NULL, v STRING)").await;
    for (name, contents, mentions) in cases {
        assert_fails(
            load(&t, FileReader::new([t.file(name, contents)])).await,
            ErrorKind::InvalidInput,
            mentions,
        );
    }
    assert_fails(
        load(&t, FileReader::new(["nowhere.csv"])).await,
        ErrorKind::NotFound,
        &["nowhere.csv"],
    );
    let reader = FileReader::new([t.file("a.csv", "id\n1\n")]).option("dateFormat", "M/d/y");
    assert_fails(load(&t, reader).await, ErrorKind::Unsupported, &["dateFormat"]);
    assert_eq!(t.version().await, 0);
}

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
    t.file("hive/k=1/a.csv", "id\n4\n");
    for pattern in ["hive", "hive/*", "hive/*/*.csv"] {
        assert_fails(
            load(&t, FileReader::new([t.directory.path().join(pattern)])).await,
            ErrorKind::Unsupported,
            &["k=1"],
        );
    }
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
    let ddl = "id LONG, x DOUBLE, d DECIMAL(38,2), s STRING, b BINARY, at TIMESTAMP";
    let rows = batch(
        ddl,
        json!([
            [
                1,
                "NaN",
                "123456789012345678901234567890.12",
                "a,\"b\"\r\n\t",
                "00ff",
                "2027-01-02T03:04:05.000006Z"
            ],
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
