//! What a table's location and the paths in its log refer to.

use std::path::{Component, PathBuf};

use object_store::path::Path;
use url::Url;

use crate::error::{Error, ErrorKind, Result};

/// `None` for a plain path, a Windows drive letter included.
fn as_url(location: &str) -> Option<Url> {
    let (scheme, rest) = location.split_once(':')?;
    (scheme.len() > 1 && rest.starts_with('/')).then(|| Url::parse(location).ok())?
}

fn store_path(encoded: &str) -> Result<Path> {
    Path::from_url_path(encoded).map_err(|error| Error::wrap(ErrorKind::InvalidInput, error))
}

/// Refuses a location that may hold a credential, as it would show in every message.
pub(super) fn check_no_secret(location: &str) -> Result<()> {
    let Some((scheme, rest)) = location.split_once("://") else { return Ok(()) };
    // A secret key may have a slash in it.
    let has_password =
        rest.contains('@') && rest.split(['/', '@']).next().is_some_and(|user| user.contains(':'));
    match scheme != "file" && (has_password || rest.contains(['?', '#'])) {
        true => Err(Error::invalid(format!(
            "a {scheme}:// URL cannot have a password, '?' or '#'; give credentials in the \
             environment or as storage options, and write %3F or %23 for those characters"
        ))),
        false => Ok(()),
    }
}

/// The URL of a location that is not on a local disk.
pub(super) fn remote_url(location: &str) -> Option<Url> {
    as_url(location).filter(|url| url.scheme() != "file")
}

/// A table's root as a URL, and as a path in its store.
pub(super) struct Root {
    pub url: Url,
    pub path: Path,
}

impl Root {
    pub fn local(location: &str) -> Result<Self> {
        let invalid = || Error::invalid("the location is not a valid path or URL");
        let path = match as_url(location) {
            Some(url) => url.to_file_path().map_err(|()| invalid())?,
            None if location.is_empty()
                || location.split_once("://").is_some_and(|(scheme, _)| !scheme.contains('/')) =>
            {
                return Err(invalid());
            }
            None => PathBuf::from(location),
        };
        let url = Url::from_directory_path(resolve_parents(&std::path::absolute(path)?))
            .map_err(|()| invalid())?;
        Ok(Self { path: store_path(url.path())?, url })
    }

    pub fn in_store(location: &str) -> Result<Self> {
        let mut url = as_url(location).unwrap_or_else(|| {
            let mut url = Url::parse("store:///").expect("a valid URL");
            url.set_path(&location.replace('%', "%25"));
            url
        });
        url.set_path(&format!("{}/", url.path().trim_end_matches('/')));
        Ok(Self { path: store_path(url.path())?, url })
    }

    /// A local path is left without a scheme.
    #[cfg(feature = "engine")]
    pub fn absolute(&self, uri: &str) -> String {
        let store =
            if self.url.scheme() == "file" { "" } else { &self.url[..url::Position::BeforePath] };
        match as_url(uri) {
            Some(_) => uri.to_owned(),
            None if uri.starts_with('/') => format!("{store}{uri}"),
            None => format!("{store}{}{}", self.url.path(), uri.trim_start_matches("./")),
        }
    }

    /// The store path of a URI in the log. It may lie outside the table, but not in another store.
    pub fn locate(&self, uri: &str) -> Result<Path> {
        let path = match as_url(uri) {
            Some(url)
                if (url.scheme(), url.authority()) == (self.url.scheme(), self.url.authority()) =>
            {
                store_path(url.path())
            }
            Some(url) => {
                let place = format!("{}://{}", url.scheme(), url.host_str().unwrap_or_default());
                return Err(Error::unsupported(format!(
                    "the log names a file in another store, {place}"
                )));
            }
            None if uri.starts_with('/') => store_path(uri),
            None => store_path(uri.trim_start_matches("./"))
                .map(|relative| self.path.parts().chain(relative.parts()).collect()),
        };
        path.map_err(|error| {
            error.with_kind(ErrorKind::Corrupt).context(format_args!("file '{uri}'"))
        })
    }
}

/// Removes `..` the way the file system would follow it, through symbolic links.
fn resolve_parents(path: &std::path::Path) -> PathBuf {
    let mut resolved = PathBuf::new();
    for component in path.components() {
        if component == Component::ParentDir {
            resolved = resolved.canonicalize().unwrap_or(resolved);
            resolved.pop();
        } else {
            resolved.push(component);
        }
    }
    resolved
}
