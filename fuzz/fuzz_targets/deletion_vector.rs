//! Any bytes as a deletion vector: in a file, behind a right checksum, and as the text in the log.
#![no_main]

use lakebed_fuzz::{Fixture, run, schema};
use serde_json::json;

libfuzzer_sys::fuzz_target!(|input: &[u8]| run(async {
    let [kind, count, bytes @ ..] = input else { return };
    let fixture = Fixture::new(&schema(), &[]).await;
    let frame = [(bytes.len() as u32).to_be_bytes(), crc32fast::hash(bytes).to_be_bytes()];
    fixture.put("v.bin", [&[1], &frame[0][..], bytes, &frame[1]].concat()).await;
    let (kind, text, size) = match kind % 3 {
        0 => ("p", "v.bin".into(), bytes.len()),
        1 => ("i", String::from_utf8_lossy(bytes), bytes.len() / 5 * 4),
        _ => ("u", String::from_utf8_lossy(bytes), bytes.len()),
    };
    let vector = json!({"storageType": kind, "pathOrInlineDv": text, "sizeInBytes": size, "cardinality": count});
    fixture.add("deletionVector", vector).await;
    let snapshot = fixture.open().snapshot().await.unwrap();
    if let Ok(rows) =
        snapshot.deleted_rows(&snapshot.scan().plan().await.unwrap().splits[0].file).await
    {
        assert!(rows.len() == usize::from(*count) && rows.is_sorted_by(|a, b| a < b), "{rows:?}");
    }
}));
