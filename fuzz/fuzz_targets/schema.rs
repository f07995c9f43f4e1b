//! Any text as a table's schema. One that parses comes back the same from its own JSON.
#![no_main]

use lakebed::Schema;
use lakebed_fuzz::{Fixture, run};

libfuzzer_sys::fuzz_target!(|text: &str| run(async {
    let Ok(schema) = Schema::from_json(text) else { return };
    assert_eq!(Schema::from_json(&schema.to_json()).unwrap(), schema);
    let fixture = Fixture::new(text, &[]).await;
    fixture
        .add("stats", r#"{"numRecords":1,"minValues":{"a":1},"nullCount":{"a":0}}"#.into())
        .await;
    let _ = fixture.read_and_checkpoint(&[lakebed::col("a").is_null()]).await;
}));
