//! A cloud store's settings, from the environment and from options. No message repeats a value.

use std::path::Path;
use std::str::FromStr;

use super::options::StoreSettings;
use crate::error::{Error, Result};

/// S3's key id and secret are not among these, as they may come from different places.
fn is_credential(key: &str) -> bool {
    let words = [
        "token",
        "sas_",
        "account_key",
        "master_key",
        "storage_access_key",
        "client_secret",
        "service_account",
        "application_credentials",
    ];
    words.iter().any(|word| key.contains(word))
}

fn names_file(key: &str) -> bool {
    ["service_account", "service_account_path", "application_credentials"]
        .iter()
        .any(|end| key.ends_with(end))
}

fn is_endpoint(key: &str) -> bool {
    key.contains("endpoint") || key.ends_with("base_url")
}

/// Those that a store with the keys `K` has, later ones overriding earlier ones. Its variables start
/// with one of `prefixes`.
pub(super) fn of<K: FromStr>(
    prefixes: &[&str],
    options: &StoreSettings,
) -> Result<Vec<(K, String)>> {
    // A secret that was read from a file often ends in a newline, which no header can hold.
    let own = |(key, value): (String, String)| {
        let key = key.to_ascii_lowercase();
        key.parse::<K>().is_ok().then(|| (key, value.trim().to_owned()))
    };
    let options: Vec<_> = options.0.iter().cloned().filter_map(own).collect();
    let has_credential =
        options.iter().any(|(key, _)| is_credential(key) || key.contains("access_key"));
    let has_endpoint =
        options.iter().any(|(key, _)| key.ends_with("endpoint") || key.ends_with("endpoint_url"));
    // The store would prefer these to the options, or send them along.
    let is_overridden = |key: &str| {
        (has_credential && is_credential(key)) || (has_endpoint && key == "aws_endpoint_url_s3")
    };
    let variables: Vec<_> = std::env::vars_os()
        .filter_map(|(key, value)| key.into_string().ok().zip(value.into_string().ok()))
        .filter(|(key, _)| prefixes.iter().any(|prefix| key.starts_with(prefix)))
        .filter_map(own)
        .filter(|(key, _)| !is_overridden(key))
        .collect();

    let mut all = Vec::new();
    for (key, value) in variables.into_iter().chain(options) {
        if names_file(&key) && !Path::new(&value).exists() {
            return Err(Error::invalid(format!(
                "the setting {key} must be the path of a file that exists"
            )));
        }
        if is_endpoint(&key) && value.contains(['?', '@']) {
            return Err(Error::invalid(format!(
                "the setting {key} cannot have a password or a query; give credentials apart from it"
            )));
        }
        if is_endpoint(&key) && value.starts_with("http://") {
            all.insert(0, ("allow_http".to_owned(), "true".to_owned()));
        }
        all.push((key, value));
    }
    Ok(all.into_iter().filter_map(|(key, value)| Some((key.parse().ok()?, value))).collect())
}
