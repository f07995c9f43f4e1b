//! Any text as a file's statistics. They are only a hint, so the table must stay readable.
#![no_main]

use lakebed_fuzz::{Fixture, predicates, run, schema};

libfuzzer_sys::fuzz_target!(|text: &str| run(async {
    let fixture = Fixture::new(&schema(), &[]).await;
    fixture.add("stats", text.into()).await;
    assert_eq!(fixture.files(&predicates()).await.unwrap(), ["f.parquet"]);
    // A checkpoint is slow, and treats all that is not a JSON object alike.
    if text.len() < 3 || serde_json::from_str::<serde_json::Map<_, _>>(text).is_ok() {
        fixture.open().checkpoint().await.unwrap();
        assert_eq!(fixture.files(&predicates()).await.unwrap(), ["f.parquet"]);
    }
}));
