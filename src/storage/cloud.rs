//! S3, Azure and Google Cloud Storage, set up from a URL, the environment and options.

use std::sync::Arc;

use object_store::ObjectStore;
use url::Url;

use super::options::StoreSettings;
use crate::error::{Error, Result};

/// Each store's Cargo feature and URL schemes.
const STORES: [(&str, &[&str]); 3] =
    [("s3", &["s3", "s3a"]), ("azure", &["az", "abfs", "abfss"]), ("gcs", &["gs"])];

/// The builders have the same methods, but no trait.
#[cfg(any(feature = "s3", feature = "azure", feature = "gcs"))]
macro_rules! build {
    ($builder:ty, $prefix:literal, $url:expr, $settings:expr) => {{
        let mut builder = <$builder>::from_env().with_url($url.as_str());
        for (key, value) in configuration($prefix, $settings) {
            if let Ok(key) = key.parse() {
                builder = builder.with_config(key, value);
            }
        }
        let store = builder.build().map_err(|error| Error::invalid(Error::from(error).to_string()));
        Ok(Arc::new(store?))
    }};
}

#[cfg_attr(not(any(feature = "s3", feature = "azure", feature = "gcs")), expect(unused_variables))]
pub(super) fn connect(url: &Url, settings: &StoreSettings) -> Result<Arc<dyn ObjectStore>> {
    let feature = STORES.iter().find(|(_, schemes)| schemes.contains(&url.scheme()));
    match feature.map(|(feature, _)| *feature) {
        #[cfg(feature = "s3")]
        Some("s3") => build!(object_store::aws::AmazonS3Builder, "AWS_", url, settings),
        #[cfg(feature = "azure")]
        Some("azure") => {
            build!(object_store::azure::MicrosoftAzureBuilder, "AZURE_", url, settings)
        }
        #[cfg(feature = "gcs")]
        Some("gcs") => {
            build!(object_store::gcp::GoogleCloudStorageBuilder, "GOOGLE_", url, settings)
        }
        Some(feature) => Err(Error::unsupported(format!("it needs the Cargo feature '{feature}'"))),
        None => Err(Error::unsupported(format!(
            "'{}' locations are not supported; use a path, s3://, az://, abfss:// or gs://, or from \
             Rust hand in a store with Options::store",
            url.scheme()
        ))),
    }
}

/// The environment's settings and then the options, which override them.
#[cfg(any(feature = "s3", feature = "azure", feature = "gcs"))]
fn configuration(prefix: &str, settings: &StoreSettings) -> Vec<(String, String)> {
    let variables = std::env::vars_os()
        .filter_map(|(key, value)| key.into_string().ok().zip(value.into_string().ok()))
        .filter(|(key, _)| key.starts_with(prefix));
    let mut all = Vec::new();
    for (key, value) in variables.chain(settings.0.clone()) {
        // A secret that was read from a file often ends in a newline, which no header can hold.
        let (key, value) = (key.to_ascii_lowercase(), value.trim().to_owned());
        let is_endpoint = key.contains("endpoint") || key.ends_with("base_url");
        if is_endpoint && value.starts_with("http://") {
            all.insert(0, ("allow_http".to_owned(), "true".to_owned()));
        }
        all.push((key, value));
    }
    all
}

/// Refuses an option that no store has. One session may reach several stores, so each takes its own.
pub(super) fn check_known(settings: &StoreSettings) -> Result<()> {
    let tests: &[fn(&str) -> bool] = &[
        #[cfg(feature = "s3")]
        |key| key.parse::<object_store::aws::AmazonS3ConfigKey>().is_ok(),
        #[cfg(feature = "azure")]
        |key| key.parse::<object_store::azure::AzureConfigKey>().is_ok(),
        #[cfg(feature = "gcs")]
        |key| key.parse::<object_store::gcp::GoogleConfigKey>().is_ok(),
    ];
    let is_known = |key: &str| tests.iter().any(|test| test(&key.to_ascii_lowercase()));
    match settings.0.iter().find(|(key, _)| !is_known(key)) {
        Some((key, _)) => Err(Error::invalid(format!(
            "there is no storage option '{key}'; they are named as the environment variables are, \
             such as aws_endpoint_url or azure_storage_account_name"
        ))),
        None => Ok(()),
    }
}
