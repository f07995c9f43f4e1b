//! Saves rows as a single file.

use std::path::Path;

use futures::TryStreamExt;

use super::batch_writer::Encoder;
use super::folder::already_exists;
use super::options::WriteOptions;
use super::{FileWriter, SaveReport};
use crate::error::{Error, ErrorKind, Result, optional};
use crate::files::read::discovery::check_outside_tables;
use crate::format::partition::encode_path;
use crate::ops::write::SaveMode;
use crate::storage::Storage;
use crate::write::conform::{conform, in_layout};

impl FileWriter {
    pub(super) async fn save_one_file(
        mut self,
        location: &str,
        options: WriteOptions,
    ) -> Result<SaveReport> {
        options.check_one_file()?;
        if self.mode == SaveMode::Append || !self.partition_by.is_empty() {
            return Err(Error::invalid(
                "appending and partitioning need a folder, in any format but arrow",
            ));
        }
        let (folder, name) =
            location.rsplit_once(std::path::is_separator).unwrap_or((".", location));
        let (storage, uri) =
            (Storage::new(&format!("{folder}/"), self.storage.clone())?, encode_path(name));
        if storage.is_local() {
            check_outside_tables(Path::new(&storage.identity()))?;
        }
        let exists = optional(storage.info(&uri).await)?.is_some();
        let taken = || {
            if self.mode == SaveMode::Ignore {
                Ok(SaveReport::default())
            } else {
                Err(already_exists())
            }
        };
        let (taken, replaces) = (taken(), self.mode == SaveMode::Overwrite);
        if exists && !replaces {
            return taken;
        }
        let (source, table) = self.shaped(&storage).await?;
        let (schema, mut file) = (table.schema.to_arrow(), storage.whole_file(uri, replaces));
        let mut report = SaveReport {
            written: true,
            files_added: 1,
            files_removed: exists.into(),
            ..SaveReport::default()
        };
        let last = async {
            let is_text = !options.format.is_columnar();
            let (mut encoder, header) = Encoder::new(options, &schema)?;
            let batches = conform(source, table).and_then(|batch| {
                report.rows += batch.num_rows() as u64;
                std::future::ready(if is_text { Ok(batch) } else { in_layout(&batch, &schema) })
            });
            let (mut encoded, mut next) = (encoder.encode_all(batches), Some(header));
            while let Some(bytes) = next {
                report.bytes_added += bytes.len() as u64;
                file.write(bytes).await?;
                next = encoded.try_next().await?;
            }
            drop(encoded);
            encoder.finish().inspect(|last| report.bytes_added += last.len() as u64)
        };
        let last = last.await;
        match file.finish(last).await {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => taken,
            finished => finished.map(|()| report),
        }
    }
}
