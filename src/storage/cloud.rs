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
    ($builder:ty, $prefixes:expr, $url:expr, $settings:expr) => {{
        let mut builder = <$builder>::new().with_url($url.as_str());
        for (key, value) in super::cloud_settings::of($prefixes, $settings)? {
            builder = builder.with_config(key, value);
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
        Some("s3") => build!(object_store::aws::AmazonS3Builder, &["AWS_"], url, settings),
        #[cfg(feature = "azure")]
        Some("azure") => {
            build!(
                object_store::azure::MicrosoftAzureBuilder,
                &["AZURE_", "IDENTITY_ENDPOINT"],
                url,
                settings
            )
        }
        #[cfg(feature = "gcs")]
        Some("gcs") => {
            build!(
                object_store::gcp::GoogleCloudStorageBuilder,
                &["GOOGLE_", "SERVICE_ACCOUNT"],
                url,
                settings
            )
        }
        Some(feature) => Err(Error::unsupported(format!("it needs the Cargo feature '{feature}'"))),
        None => Err(Error::unsupported(format!(
            "'{}' locations are not supported; use a path, s3://, az://, abfss:// or gs://, or from \
             Rust hand in a store with Options::store",
            url.scheme()
        ))),
    }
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
        // After a mistyped `=`, the rest is a secret.
        Some((key, _)) => Err(Error::invalid(format!(
            "there is no storage option '{}'; they are named as the environment variables are, \
             such as aws_endpoint_url or azure_storage_account_name",
            key.split(|c: char| !c.is_ascii_alphanumeric() && !"_.-".contains(c))
                .next()
                .unwrap_or_default()
        ))),
        None => Ok(()),
    }
}
