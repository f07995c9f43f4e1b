//! A bad record stops a load, or is counted and left out, kept in part, or saved.

use std::fs;

use lakebed::{ErrorKind, FileReader};

use crate::support::{Scratch, assert_fails, load, load_with};

#[tokio::test]
async fn by_default_it_is_named_by_file_line_and_column() {
    let late = format!("id,v\n{}x,b\n", "1,\"a\nb\"\n".repeat(100_000));
    let cases: [(&str, &[u8], &[&str]); 15] = [
        ("a.csv", b"id,v\n1,\"x\n2,\"y\"\n3,z\n", &["line 2", "closing quote"]),
        ("a.csv", b"id,v\n1,5\" pipe\n2,\"a \\\"b\\\"\"\n", &["line 3", "escape"]),
        ("a.csv", b"id,v\n1,a\n\n1.5,b\n", &["a.csv", "line 4", "'id'", "1.5"]),
        ("a.csv", b"id,v\r\n1,a\r\nx,b\r\n", &["line 3", "'id'"]),
        ("a.csv", b"id,v\n1,a\n,b\n", &["line 3", "NOT NULL"]),
        ("a.csv", b"id,v\n1,a,b\n", &["line 2", "3 fields"]),
        ("a.csv", b"id,v\n1,\"open\n2,b\n3,c\n", &["line 2", "quote"]),
        ("a.csv", late.as_bytes(), &["line 200002", "'x'"]),
        ("a.csv", b"", &["a.csv", "empty"]),
        ("a.jsonl", b"{\"id\":1}\n{\"id\":1.9}\n", &["a.jsonl", "line 2", "'id'", "1.9"]),
        ("a.jsonl", b"{\"id\":1}\n{\"id\":\n", &["line 2", "JSON"]),
        ("a.jsonl", b"{\"id\":1,\"ID\":2}\n", &["line 1", "twice"]),
        ("a.json", b"[{\"id\":1},\n{\"id\":2}", &["line 2", "never closed"]),
        ("a.json", b"[{\"id\":1},\n[2]]", &["line 2", "an object"]),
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
    assert_eq!((t.version().await, t.stored_files().len()), (0, 0));
}

#[tokio::test]
async fn each_mode_gives_its_own_rows() {
    let cases: [(&str, &str, [&str; 2]); 6] = [
        ("a.json", r#"{"a":"x","b":"ok"}"#, ["NULL|ok", r#"{"a":"x","b":"ok"}"#]),
        ("a.json", r#"{"a":1.9,"b":"ok"}"#, ["NULL|ok", r#"{"a":1.9,"b":"ok"}"#]),
        ("a.json", r#"{"a":3,"b":"#, ["NULL|NULL", r#"{"a":3,"b":"#]),
        ("a.csv", "3", ["3|NULL", "3"]),
        ("a.csv", "3,many,extra", ["3|many", "3,many,extra"]),
        ("a.csv", "3,\"open", ["NULL|NULL", "3,\"open"]),
    ];
    for (name, bad, [partial, raw]) in cases {
        let text = match name {
            "a.csv" => format!("a,b\n{bad}\n1,x\n2,\"y\"\n"),
            _ => format!("{bad}\n{{\"a\":1,\"b\":\"x\"}}\n{{\"a\":2,\"b\":\"y\"}}\n"),
        };
        let rows = async |mode, schema| {
            load_with(name, &text, &[("mode", mode), ("schema", schema)]).await.unwrap().1
        };
        assert_eq!(rows("dropMalformed", "a LONG, b STRING").await, ["1|x", "2|y"]);
        assert_eq!(rows("PERMISSIVE", "a LONG, b STRING").await, ["1|x", "2|y", partial]);
        assert_eq!(
            rows("PERMISSIVE", "a LONG, b STRING, _corrupt_record STRING").await,
            ["1|x|NULL", "2|y|NULL", &format!("{partial}|{raw}")]
        );
    }
}

#[tokio::test]
async fn an_inferred_schema_gets_a_column_for_them_only_if_there_are_any() {
    let good = format!("a,b\n{}", format!("1,{}\n", "x".repeat(300)).repeat(3_000));
    let permissive =
        async |text: String| load_with("a.csv", text, &[("mode", "PERMISSIVE")]).await.unwrap();
    assert_eq!(permissive(good.clone()).await.0, "a long, b string");
    let (schema, rows) = permissive(good + "2\n").await;
    assert_eq!((&*schema, &*rows[3_000]), ("a long, b string, _corrupt_record string", "2|NULL|2"));
}

#[test]
fn rejects_are_counted_and_saved_with_their_line_reason_and_text() {
    let t = Scratch::new();
    t.file("in.csv", "id,v\n1,a\nx,b\n3,\"open\n4,d\n");
    let args =
        ["write", "t", "in.csv", "--schema", "id INT, v STRING", "--format", "json", "--rejects"];
    let refused = t.command(&[&args[..], &["in.csv"]].concat()).output().unwrap();
    assert!(String::from_utf8_lossy(&refused.stderr).contains("one of the inputs"));

    let output = t.command(&[&args[..], &["bad.json"]].concat()).output().unwrap();
    let report: serde_json::Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!([&report["numRows"], &report["numBadRecords"]], [2, 2]);
    assert!(
        String::from_utf8_lossy(&output.stderr)
            .starts_with("warning: 2 bad records were saved in bad.json")
    );
    let saved = fs::read_to_string(t.directory.path().join("bad.json")).unwrap();
    let saved: Vec<serde_json::Value> =
        saved.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!(
        [&saved[0]["file"], &saved[0]["raw"], &saved[1]["raw"]],
        ["in.csv", "x,b", "3,\"open"]
    );
    assert_eq!([&saved[0]["line"], &saved[1]["line"]], [3, 4]);
    assert!(saved[0]["reason"].as_str().unwrap().contains("column 'id' is integer"));
}

#[tokio::test]
async fn a_record_over_the_limit_is_refused() {
    let text = format!("a,b\n1,{}", "x".repeat(70 << 20));
    assert_fails(
        load_with("a.csv", text, &[]).await,
        ErrorKind::InvalidInput,
        &["line 2", "64 MB"],
    );
}
