//! Any text as a partition value, of the type that the first byte picks.
#![no_main]

use lakebed::col;
use lakebed_fuzz::{Fixture, TYPES, column, run, schema};

libfuzzer_sys::fuzz_target!(|input: &[u8]| run(async {
    let Some((kind, Ok(text))) =
        input.split_first().map(|(kind, text)| (kind, str::from_utf8(text)))
    else {
        return;
    };
    let kind = usize::from(*kind) % TYPES.len();
    let (name, fixture) = (column(kind), Fixture::new(&schema(), &[column(kind)]).await);
    fixture.add("partitionValues", serde_json::json!({&name: text})).await;
    let values = async || fixture.open().snapshot().await?.scan().plan().await?.partition_values();
    let before = values().await.ok();
    let _ = fixture.read_and_checkpoint(&[col(name.as_str()).gt(TYPES[kind].1)]).await;
    assert_eq!(values().await.ok(), before);
}));
