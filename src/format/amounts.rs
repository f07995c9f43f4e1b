//! Amounts as people write them.

/// A size as people write it, such as `1.5 MB`, in the units of `parse_size`.
pub(crate) fn show_size(bytes: u64) -> String {
    const UNITS: [&str; 6] = ["B", "KB", "MB", "GB", "TB", "PB"];
    let unit = (bytes.max(1).ilog2() as usize / 10).min(UNITS.len() - 1);
    let number = bytes as f64 / (1u64 << (10 * unit)) as f64;
    let digits = format!("{number:.*}", usize::from(number < 100.0));
    format!("{} {}", digits.trim_end_matches(".0"), UNITS[unit])
}

pub(crate) fn count(number: u64, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}
