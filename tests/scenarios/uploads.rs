//! An upload in parts that does not complete is aborted, as a store charges for its parts.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use lakebed::ErrorKind;
use lakebed::arrow::array::{Int64Array, RecordBatch};

use crate::faulty_store::FaultyStore;
use crate::support::{assert_fails, columns};

/// Two parts' worth.
fn noise() -> RecordBatch {
    let mut random = fastrand::Rng::with_seed(0);
    columns([("n", Arc::new(Int64Array::from_iter_values((0..1_500_000).map(|_| random.i64(..)))))])
}

#[tokio::test]
async fn when_any_part_fails() {
    for part in [1, 2] {
        let store = Arc::new(FaultyStore::default());
        *store.uploads.failing_part.lock().unwrap() = Some(part);
        assert_fails(store.table().append(noise()).await, ErrorKind::Io, &["timed out"]);
        assert_eq!((store.uploads.open.load(Ordering::Relaxed), store.data_files().await), (0, 0));
    }
}

#[tokio::test]
async fn when_the_write_is_cancelled_at_its_very_end() {
    let store = Arc::new(FaultyStore::default());
    *store.uploads.hang.lock().unwrap() = true;
    tokio::select! {
        written = store.table().append(noise()) => panic!("{written:?}"),
        () = store.uploads.is_completing.notified() => {}
    }
    let is_open = || store.uploads.open.load(Ordering::Relaxed) > 0;
    for _ in (0..1_000).take_while(|_| is_open()) {
        tokio::task::yield_now().await;
    }
    assert!(!is_open());
}
