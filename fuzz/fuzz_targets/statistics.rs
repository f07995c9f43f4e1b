//! Any text as a file's statistics. They are only a hint, so the table must stay readable.
#![no_main]

use lakebed_fuzz::{Fixture, predicates, run, schema};

libfuzzer_sys::fuzz_target!(|text: &str| run(async {
    let fixture = Fixture::new(&schema(), &[]).await;
    fixture.add("stats", text.into()).await;
    assert_eq!(fixture.read_and_checkpoint(&predicates()).await.unwrap(), ["f.parquet"]);
    fixture.open().checkpoint().await.unwrap();
}));
