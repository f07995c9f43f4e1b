//! Brings the rows of a write into line with the table's rules, and stores them.

use std::sync::Arc;

use crate::error::Result;
use crate::format::definition::Definition;
use crate::storage::Storage;
use crate::write::source::Source;
use crate::write::{FileOptions, Written, write_files};
#[cfg(feature = "engine")]
use {super::rules::Rules, crate::scan::generated::tag_as_utc};

/// Rows on their way into a table.
pub(crate) struct NewRows {
    pub source: Source,
    table: Arc<Definition>,
    #[cfg(feature = "engine")]
    rules: Option<Arc<Rules>>,
}

impl NewRows {
    /// `is_new` if the rows create the table.
    #[cfg(feature = "engine")]
    pub fn new(mut source: Source, table: &Arc<Definition>, is_new: bool) -> Result<Self> {
        let rules = Rules::of(table)?.map(Arc::new);
        if let Some(rules) = &rules {
            is_new.then(|| rules.check_declared()).transpose()?;
            source = rules.enforce(source)?;
        }
        Ok(Self { source, table: table.clone(), rules })
    }

    #[cfg(not(feature = "engine"))]
    pub fn new(source: Source, table: &Arc<Definition>, _is_new: bool) -> Result<Self> {
        match table.has_rules() {
            true => Err(crate::Error::unsupported(
                "it has constraints or generated, identity or default columns, which need the Cargo feature 'engine'",
            )),
            false => Ok(Self { source, table: table.clone() }),
        }
    }

    /// Also gives the table's definition once it has these rows. A dry run only counts them.
    pub async fn write(
        self,
        storage: &Arc<Storage>,
        options: FileOptions,
        is_dry_run: bool,
    ) -> Result<(Written, Arc<Definition>)> {
        let written = match is_dry_run {
            true => Written::counted(self.source).await?,
            false => write_files(storage, &self.table, self.source, options).await?,
        };
        #[cfg(feature = "engine")]
        if let Some(rules) = self.rules {
            let mut written = written;
            tag_as_utc(&mut written.files, &self.table);
            return Ok((written, rules.definition()?));
        }
        Ok((written, self.table))
    }
}
