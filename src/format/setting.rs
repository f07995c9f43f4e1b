//! An option that was given as text, and the spellings of its value.

use crate::error::{Error, Result};
use crate::format::property_values::parse_bool;

pub(crate) struct Setting<'a> {
    pub name: &'a str,
    pub value: &'a str,
}

impl Setting<'_> {
    pub fn invalid(&self, expected: &str) -> Error {
        Error::invalid(format!("option '{}' must be {expected}, not '{}'", self.name, self.value))
    }

    pub fn switch(&self) -> Result<bool> {
        parse_bool(self.value.trim()).ok_or_else(|| self.invalid("true or false"))
    }

    pub fn number<T: std::str::FromStr>(&self) -> Result<T> {
        self.value.trim().parse().map_err(|_| self.invalid("a whole number"))
    }

    /// As in Spark, zero or less is no limit, which is given as zero.
    pub fn limit(&self) -> Result<u64> {
        Ok(self.number::<i64>()?.max(0) as u64)
    }

    pub fn is_dynamic(&self) -> Result<bool> {
        self.choice(&[("static", false), ("dynamic", true)])
    }

    /// The value that goes with one of some words, in any letter case.
    pub fn choice<T: Copy>(&self, choices: &[(&str, T)]) -> Result<T> {
        let chosen = choices.iter().find(|(word, _)| word.eq_ignore_ascii_case(self.value.trim()));
        let words = || choices.iter().map(|(word, _)| format!("'{word}'")).collect::<Vec<_>>();
        chosen.map(|(_, value)| *value).ok_or_else(|| self.invalid(&words().join(" or ")))
    }
}
