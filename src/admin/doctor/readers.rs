//! The common readers that a table's protocol shuts out.

use super::Finding;
use crate::format::action::Protocol;

const DELTA_RS: &str = "delta-rs 1.8";
const POLARS: &str = "Polars 2.2";
const DUCKDB: &str = "DuckDB 1.5";

/// Each feature that readers must know, the first release of Delta for Spark that reads it, and the
/// readers that refuse it in `tests/interop/test_peers_read_features.py`.
const FEATURES: [(&str, (u8, u8), &[&str]); 8] = [
    ("columnMapping", (1, 2), &[POLARS]),
    ("deletionVectors", (2, 3), &[]),
    ("timestampNtz", (2, 4), &[]),
    ("v2Checkpoint", (3, 0), &[POLARS]),
    ("vacuumProtocolCheck", (3, 2), &[POLARS]),
    ("typeWidening", (4, 0), &[DELTA_RS, POLARS]),
    ("variantType", (4, 0), &[]),
    ("variantShredding", (4, 0), &[DELTA_RS, POLARS, DUCKDB]),
];

pub(super) fn shut_out(protocol: &Protocol) -> Finding {
    let is_needed = |name: &str| {
        protocol.lists_for_readers(name) || protocol.lists_for_readers(&format!("{name}-preview"))
    };
    let needed: Vec<_> = FEATURES.iter().filter(|(name, ..)| is_needed(name)).collect();
    let Some((name, (major, minor), _)) = needed.iter().max_by_key(|(_, release, _)| *release)
    else {
        return Finding::new("readers", "its protocol shuts out no common reader".into());
    };
    let mut readers = vec![format!("Delta for Spark before {major}.{minor} ({name})")];
    for reader in [DELTA_RS, POLARS, DUCKDB] {
        let refused: Vec<_> = needed
            .iter()
            .filter(|(.., readers)| readers.contains(&reader))
            .map(|(name, ..)| *name)
            .collect();
        readers.extend((!refused.is_empty()).then(|| format!("{reader} ({})", refused.join(", "))));
    }
    Finding::new("readers", format!("its protocol shuts out {}", readers.join("; ")))
}
