//! Any bytes as a CSV or JSON file, with options that the first two choose. A mode that goes past bad
//! records must account for each, and what `serde_json` takes for an object must be one record.
#![no_main]

use lakebed::{ErrorKind, FileFormat, FileReader, Schema, Table};
use lakebed_fuzz::{Fixture, run};

const CSV_OPTIONS: [(&str, &str); 7] = [
    ("header", "false"),
    ("sep", "||"),
    ("escape", "\\"),
    ("comment", "#"),
    ("multiLine", "false"),
    ("emptyValue", ""),
    ("dateFormat", "d/M/yy[ H:mm]"),
];
const SCHEMA: &str = r#"{"type":"struct","fields":[
    {"name":"a","type":"decimal(9,2)","nullable":true,"metadata":{}},
    {"name":"b","type":{"type":"map","keyType":"date","valueType":"timestamp","valueContainsNull":true},"nullable":true,"metadata":{}}]}"#;

/// How many rows it gives, and how many records are bad.
async fn count(reader: &FileReader, mode: &str, fixture: &Fixture) -> Option<(u64, u64)> {
    let saved = async {
        let rows = reader.clone().option("mode", mode).load().await?;
        Table::at(mode, fixture.options())?.write(rows).await
    };
    match saved.await {
        Ok(report) => Some((report.rows, report.bad_records.unwrap_or(0))),
        Err(error) => {
            assert_eq!(error.kind(), ErrorKind::InvalidInput, "{error}");
            None
        }
    }
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| run(async {
    let [kind, options, text @ ..] = input else { return };
    // A damaged archive is a failure of I/O.
    if matches!(text, [0x1F, 0x8B, ..] | [0x28, 0xB5, ..]) {
        return;
    }
    let (fixture, is_json, is_declared) = (Fixture::default(), kind & 1 == 1, kind & 2 == 2);
    fixture.put("in", text).await;
    let mut reader = FileReader::new(["t/in"]).storage(fixture.options());
    reader = reader.format(if is_json { FileFormat::Json } else { FileFormat::Csv });
    reader = if is_declared { reader.schema(Schema::from_json(SCHEMA).unwrap()) } else { reader };
    let chosen =
        CSV_OPTIONS.iter().enumerate().filter(|(bit, _)| !is_json && options >> bit & 1 == 1);
    reader = chosen.fold(reader, |reader, (_, (key, value))| reader.option(*key, *value));

    let Some((kept, bad)) = count(&reader, "DROPMALFORMED", &fixture).await else { return };
    assert_eq!(count(&reader, "PERMISSIVE", &fixture).await, Some((kept + bad, bad)));
    assert_eq!(count(&reader, "FAILFAST", &fixture).await, (bad == 0).then_some((kept, 0)));
    if is_json && serde_json::from_slice::<serde_json::Map<_, _>>(text).is_ok() {
        assert_eq!(kept + bad, 1);
    }
}));
