//! Any bytes as a commit.
#![no_main]

use lakebed_fuzz::{Fixture, column, predicates, run, schema};

libfuzzer_sys::fuzz_target!(|lines: &[u8]| run(async {
    let fixture = Fixture::new(&schema(), &[column(0)]).await;
    fixture.commit(1, lines).await;
    let _ = fixture.open().history(None).await;
    let _ = fixture.read_and_checkpoint(&predicates()[..1]).await;
}));
