//! Any bytes as `_last_checkpoint`. It is only a hint, so the table must read the same.
#![no_main]

use lakebed_fuzz::{Fixture, run, schema};
use tokio::sync::OnceCell;

static FIXTURE: OnceCell<Fixture> = OnceCell::const_new();

async fn checkpointed() -> Fixture {
    let fixture = Fixture::new(&schema(), &[]).await;
    fixture.add("dataChange", true.into()).await;
    fixture.open().checkpoint().await.unwrap();
    fixture.commit(2, r#"{"add":{"path":"g.parquet","size":1}}"#).await;
    fixture
}

libfuzzer_sys::fuzz_target!(|hint: &[u8]| run(async {
    let fixture = FIXTURE.get_or_init(checkpointed).await;
    fixture.put("_delta_log/_last_checkpoint", hint).await;
    assert_eq!(fixture.files(&[]).await.unwrap(), ["f.parquet", "g.parquet"]);
}));
