//! The `table` command: its output, its exit status and its pipes.

use std::fs;
use std::io::{Read, Write};
use std::process::Stdio;

use serde_json::{Value as Json, json};

use crate::support::Scratch;

fn orders() -> Scratch {
    let t = Scratch::new();
    let example = |name: &str| format!("{}/examples/{name}", env!("CARGO_MANIFEST_DIR"));
    t.run(&[
        "write",
        "t",
        &example("orders.csv"),
        "--partition-by",
        "day",
        "--property",
        "team=data",
    ]);
    t.run(&["merge", "t", &example("changes.csv"), "--on", "id"]);
    t
}

fn json_rows(t: &Scratch, args: &[&str]) -> Vec<Json> {
    t.run(&[args, &["--format", "json"]].concat())
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}

/// The exit status and the message of a command that must print no result.
fn failure(t: &Scratch, args: &[&str]) -> (i32, String) {
    let output = t.command(args).output().unwrap();
    assert!(output.stdout.is_empty(), "{args:?}");
    (output.status.code().unwrap(), String::from_utf8(output.stderr).unwrap())
}

#[test]
fn the_reports_on_a_table() {
    let t = orders();
    let detail = json_rows(&t, &["describe", "t"]).remove(0);
    assert_eq!([&detail["version"], &detail["numFiles"], &detail["numRecords"]], [1, 5, 42]);
    assert_eq!(
        (&detail["partitionColumns"], &detail["properties"]),
        (&json!(["day"]), &json!({"team": "data"}))
    );
    assert_eq!(
        detail["schema"][1],
        json!({"name": "day", "type": "date", "nullable": true, "metadata": {}})
    );

    let history = json_rows(&t, &["history", "t"]);
    assert_eq!([&history[0]["operation"], &history[1]["operation"]], ["MERGE", "WRITE"]);
    let at_first =
        json_rows(&t, &["read", "t", "--timestamp", history[1]["timestamp"].as_str().unwrap()]);
    assert_eq!(at_first.len(), 40);

    let condition = "day >= '2027-01-02' AND id < 25 AND length(city) > 3";
    let files = json_rows(&t, &["files", "t", "--where", condition]);
    assert!(
        files.len() == 2
            && files.iter().all(|file| t.path.join(file["path"].as_str().unwrap()).is_file())
    );
    let steps = json_rows(&t, &["explain", "t", "--where", condition]);
    let steps: Vec<_> = steps
        .iter()
        .map(|step| (step["step"].as_str().unwrap(), step["filesLeft"].as_i64().unwrap()))
        .collect();
    assert_eq!(steps, [("table", 5), ("partition", 4), ("statistics", 2), ("rows", 2)]);
    assert_eq!(json_rows(&t, &["checkpoint", "t"]), [json!({"version": 1})]);
}

#[test]
fn all_five_formats() {
    let t = Scratch::new();
    t.run(&["sql", "CREATE TABLE delta.`t` AS SELECT * FROM VALUES (1, 'é\u{1B}[2J', 0.5e0), (2, '', NULL) AS v(id, s, x)"]);
    assert_eq!(t.run(&["read", "t", "--format", "csv"]), "id,s,x\n1,é\u{1B}[2J,0.5\n2,\"\",\n");
    let rows = json_rows(&t, &["read", "t"]);
    assert_eq!(rows[1], json!({"id": 2, "s": "", "x": null}));
    let grid = t.run(&["read", "t"]);
    assert!(grid.contains(r"|  1 | é\u{1b}[2J |  0.5 |") && grid.contains("NULL"), "{grid}");
    for file in ["out.parquet", "out.arrow"] {
        assert_eq!(t.run(&["read", "t", "-o", file]), "");
        t.run(&["write", "copy", file, "--mode", "overwrite"]);
        assert_eq!(json_rows(&t, &["read", "copy"]), rows);
    }
    assert_eq!(
        t.run(&["read", "t", "--where", "id > 5", "--columns", "X,id", "--format", "csv"]),
        "x,id\n"
    );
}

#[test]
fn standard_input_and_application_versions() {
    let t = Scratch::new();
    for committed in [true, false] {
        let args = [
            "write",
            "t",
            "-",
            "--from",
            "json",
            "--mode",
            "append",
            "--txn",
            "a:b:1",
            "--option",
            "maxRecordsPerFile=1",
            "--format",
            "json",
        ];
        let mut child =
            t.command(&args).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        child.stdin.take().unwrap().write_all(b"{\"id\":1}\n{\"id\":2}\n").unwrap();
        let report: Json =
            serde_json::from_slice(&child.wait_with_output().unwrap().stdout).unwrap();
        assert_eq!(
            (&report["version"], &report["committed"], &report["numFilesAdded"]),
            (&json!(0), &json!(committed), &json!(2 * u8::from(committed)))
        );
    }
}

#[test]
fn failures_have_one_message_and_their_own_exit_status() {
    let t = orders();
    t.file("kept.csv", "old");
    t.file("new.csv", "id\n99\n");
    let cases: [(&[&str], i32, &str); 7] = [
        (&["read", "nowhere"], 1, "table 'nowhere'"),
        (&["read", "t", "--version", "9"], 1, "latest is 1"),
        (&["read", "t", "--columns", "nope", "-o", "kept.csv"], 1, "'nope'"),
        (&["write", "t", "new.csv", "--mode", "append", "-o", "no/such/file"], 1, "no/such/file"),
        (&["sql", "\n\nSELECT nope FROM delta.`t`; SELECT 1"], 1, "line 3"),
        (&["read", "t", "--version", "1", "--timestamp", "2027-01-01"], 2, "--timestamp"),
        (&["write", "t", "new.csv", "--mode", "upsert"], 2, "append"),
    ];
    for (args, status, mention) in cases {
        let (found, message) = failure(&t, args);
        assert!(
            found == status && message.contains(mention) && message.matches("error: ").count() == 1,
            "{args:?}: {found} {message}"
        );
    }
    assert_eq!(fs::read_to_string(t.directory.path().join("kept.csv")).unwrap(), "old");
    assert!(!t.log_file(2, "json").exists());
}

#[test]
fn a_damaged_checkpoint_gets_a_warning_on_standard_error() {
    let t = orders();
    t.run(&["checkpoint", "t"]);
    fs::write(t.log_file(1, "checkpoint.parquet"), "damaged").unwrap();
    let output = t.command(&["read", "t", "--format", "json"]).output().unwrap();
    let message = String::from_utf8(output.stderr).unwrap();
    assert!(
        message.starts_with("warning: ")
            && message.contains("1.checkpoint.parquet")
            && message.lines().count() == 1,
        "{message}"
    );
    assert_eq!(String::from_utf8(output.stdout).unwrap().lines().count(), 42);
}

#[test]
fn a_closed_pipe_is_not_an_error_and_does_not_cut_a_script_short() {
    for format in ["table", "csv", "json"] {
        let t = Scratch::new();
        let script = "SELECT * FROM range(300000); CREATE TABLE delta.`t` (id INT); SELECT * FROM range(300000)";
        let mut child = t
            .command(&["sql", script, "--format", format])
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        child.stdout.take().unwrap().read_exact(&mut [0; 10]).unwrap();
        let output = child.wait_with_output().unwrap();
        assert!(
            output.status.success() && output.stderr.is_empty() && t.log_file(0, "json").exists(),
            "{format}: {output:?}"
        );
    }
}

#[test]
fn timing_goes_to_standard_error_and_every_command_has_an_example() {
    let t = Scratch::new();
    let timed = String::from_utf8(
        t.command(&["sql", "SELECT 1; SELECT 2", "--timing"]).output().unwrap().stderr,
    )
    .unwrap();
    assert_eq!(
        timed.lines().filter(|line| line.starts_with("Time: ") && line.ends_with(" s")).count(),
        2
    );
    for command in
        ["write", "read", "merge", "sql", "describe", "history", "files", "explain", "checkpoint"]
    {
        assert!(
            t.run(&[command, "--help"]).contains(&format!("\n  table {command} ")),
            "{command}"
        );
    }
}
