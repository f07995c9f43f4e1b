//! A table in a temporary directory, and short ways to make and compare rows.

use std::fmt::Debug;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use lakebed::arrow::array::{ArrayRef, RecordBatch};
use lakebed::arrow::json::ReaderBuilder;
use lakebed::{AsOf, ErrorKind, FileReader, Options, Result, Schema, Session, Table};
use parquet::arrow::ArrowWriter;
use parquet::file::properties::WriterProperties;
use serde_json::{Value as Json, json};
use tempfile::TempDir;

/// A batch with the columns of `ddl`, from a JSON array that has an array for each row.
pub fn batch(ddl: &str, rows: Json) -> RecordBatch {
    let schema = Schema::from_ddl(ddl).unwrap().to_arrow();
    let names = || schema.fields().iter().map(|field| field.name().clone());
    let object = |row: &Json| Json::Object(names().zip(row.as_array().unwrap().clone()).collect());
    let lines: String =
        rows.as_array().unwrap().iter().map(|row| object(row).to_string()).collect();
    let mut reader = ReaderBuilder::new(schema.clone())
        .with_batch_size(1 << 20)
        .build(lines.as_bytes())
        .unwrap();
    reader.next().map_or_else(|| RecordBatch::new_empty(schema), |batch| batch.unwrap())
}

pub fn columns<const N: usize>(columns: [(&str, ArrayRef); N]) -> RecordBatch {
    RecordBatch::try_from_iter_with_nullable(columns.map(|(name, array)| (name, array, true)))
        .unwrap()
}

/// Each row as its values joined by `|`, in the order given.
pub fn lines(batches: &[RecordBatch]) -> Vec<String> {
    let mut lines = Vec::<String>::new();
    for batch in batches {
        lakebed::for_each_cell(batch, |position, value| {
            if position == 0 {
                lines.push(String::new())
            } else {
                lines.last_mut().unwrap().push('|')
            }
            lines.last_mut().unwrap().push_str(value.unwrap_or("NULL"));
        })
        .unwrap();
    }
    lines
}

pub fn sorted(batches: &[RecordBatch]) -> Vec<String> {
    let mut lines = lines(batches);
    lines.sort();
    lines
}

#[track_caller]
pub fn assert_fails<T: Debug>(result: Result<T>, kind: ErrorKind, mentions: &[&str]) {
    let error = result.unwrap_err();
    assert_eq!(error.kind(), kind, "{error}");
    for word in mentions {
        assert!(error.to_string().contains(word), "'{word}' is not in: {error}");
    }
}

/// The clause that gives a table a change feed, and deletion vectors or none.
pub fn properties(vectors: bool) -> String {
    format!(
        "TBLPROPERTIES (delta.enableChangeDataFeed = true, delta.enableDeletionVectors = {vectors})"
    )
}

pub async fn feed_of(table: &Table, version: u64) -> Vec<String> {
    let mut batches = table.changes(AsOf::Version(version)).collect().await.unwrap();
    batches.iter_mut().for_each(|batch| drop(batch.remove_column(batch.num_columns() - 1)));
    let version_of = |line: &String| line.rsplit('|').next().unwrap().parse::<u64>().unwrap();
    let mut lines = lines(&batches);
    assert!(lines.is_sorted_by_key(version_of), "{lines:?}");
    lines.chunk_by_mut(|a, b| version_of(a) == version_of(b)).for_each(<[_]>::sort);
    lines
}

/// Appends what `reader` reads, and gives the table's schema and rows.
pub async fn load(t: &Scratch, mut reader: FileReader) -> Result<(String, Vec<String>)> {
    if t.table.exists().await? {
        reader = reader.types_from(t.schema().await);
    }
    t.table.append(reader.load().await?).await?;
    Ok((t.schema().await.to_string(), t.rows().await))
}

/// The same for one file and a new table. The option `schema` gives the file's columns.
pub async fn load_with(
    name: &str,
    contents: impl AsRef<[u8]>,
    options: &[(&str, &str)],
) -> Result<(String, Vec<String>)> {
    let t = Scratch::new();
    let set = |reader: FileReader, &(key, value): &(&str, &str)| match key {
        "schema" => reader.schema(Schema::from_ddl(value).unwrap()),
        _ => reader.option(key, value),
    };
    load(&t, options.iter().fold(FileReader::new([t.file(name, contents)]), set)).await
}

pub async fn load_text(name: &str, contents: impl AsRef<[u8]>) -> Result<(String, Vec<String>)> {
    load_with(name, contents, &[]).await
}

/// Makes a file as old as `days`.
pub fn age(path: impl AsRef<Path>, days: u64) {
    let file = fs::File::options().write(true).open(path).unwrap();
    let modified = file.metadata().unwrap().modified().unwrap();
    file.set_modified(modified - std::time::Duration::from_secs(days * 86_400)).unwrap();
}

pub struct Scratch {
    pub directory: TempDir,
    pub path: PathBuf,
    pub table: Table,
}

impl Scratch {
    /// The place for a table, `t` in a new directory.
    pub fn new() -> Self {
        Self::with_options(Options::default().sync(false))
    }

    pub fn with_options(options: Options) -> Self {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("t");
        Self { table: Table::at(&path, options).unwrap(), path, directory }
    }

    /// After a script in which `$t` is the table.
    pub async fn after(script: &str) -> Self {
        let scratch = Self::new();
        scratch.sql(script).await.unwrap();
        scratch
    }

    /// After `script`, once for each way to change rows. In it, `$p` is the table's properties.
    pub async fn both_ways(script: &str) -> [Self; 2] {
        let after = async |vectors| Self::after(&script.replace("$p", &properties(vectors))).await;
        [after(false).await, after(true).await]
    }

    /// The change feed from `version` on, without its times, sorted within each version.
    pub async fn feed(&self, version: u64) -> Vec<String> {
        feed_of(&self.reopen(), version).await
    }

    /// A handle that has cached nothing, as another process would have.
    pub fn reopen(&self) -> Table {
        Table::at(&self.path, Options::default().sync(false)).unwrap()
    }

    /// With its warehouse beside the table.
    pub fn session(&self) -> Session {
        Session::new(Options::default().sync(false))
            .warehouse(self.directory.path().join("warehouse"))
    }

    /// Runs a script in which `$t` is the table and `$u` another, and `$d` their directory. It gives
    /// the last rows in order.
    pub async fn sql(&self, script: &str) -> Result<Vec<String>> {
        let name = |table: &str| format!("delta.`{}`", self.directory.path().join(table).display());
        let script = script.replace("$t", &name("t")).replace("$u", &name("u"));
        Ok(lines(
            &self
                .session()
                .sql(&script.replace("$d", self.directory.path().to_str().unwrap()))
                .await?
                .collect()
                .await?,
        ))
    }

    /// Checks that each statement fails as bad input, with a message that has its words, and
    /// commits nothing.
    pub async fn assert_refuses(&self, cases: &[(&str, &[&str])]) {
        let before =
            (self.reopen().snapshot().await.ok().map(|s| s.version()), self.stored_files().len());
        for (statement, mentions) in cases {
            let result = self.sql(statement).await;
            assert!(result.is_err(), "{statement} succeeded");
            assert_fails(result, ErrorKind::InvalidInput, mentions);
        }
        assert_eq!(
            (self.reopen().snapshot().await.ok().map(|s| s.version()), self.stored_files().len()),
            before
        );
    }

    pub async fn schema(&self) -> Schema {
        self.reopen().snapshot().await.unwrap().schema().clone()
    }

    /// The names in the log, or in a directory of it, without their leading zeros.
    pub fn log_names(&self, directory: &str) -> Vec<String> {
        let entries = fs::read_dir(self.path.join("_delta_log").join(directory)).unwrap();
        let mut names: Vec<_> =
            entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
        names.sort();
        names
            .into_iter()
            .map(|name| name.strip_prefix(&"0".repeat(19)).unwrap_or(&name).to_owned())
            .collect()
    }

    pub async fn rows(&self) -> Vec<String> {
        sorted(&self.reopen().read().collect().await.unwrap())
    }

    /// The first column of the rows that meet `condition`, which must not depend on pruning.
    pub async fn select(&self, condition: &str) -> Vec<String> {
        let table = self.reopen();
        let first = table.snapshot().await.unwrap().schema().fields[0].name.clone();
        let read =
            |pruning| table.read().filter(condition).select([&first]).pruning(pruning).collect();
        let rows = sorted(&read(true).await.unwrap());
        assert_eq!(rows, sorted(&read(false).await.unwrap()), "pruning changes {condition}");
        rows
    }

    /// Checks what each condition selects, from the JSON log and then from a checkpoint.
    pub async fn assert_selects(&self, cases: &[(&str, &[&str])]) {
        for _ in 0..2 {
            for (condition, expected) in cases {
                assert_eq!(self.select(condition).await, *expected, "{condition}");
            }
            self.table.checkpoint().await.unwrap();
        }
    }

    pub async fn files_for(&self, condition: &str) -> usize {
        self.reopen().read().filter(condition).plan().await.unwrap().splits.len()
    }

    pub async fn version(&self) -> u64 {
        self.reopen().snapshot().await.unwrap().version()
    }

    pub fn log_file(&self, version: u64, suffix: &str) -> PathBuf {
        self.path.join(format!("_delta_log/{version:020}.{suffix}"))
    }

    pub fn actions(&self, version: u64) -> Vec<Json> {
        let text = fs::read_to_string(self.log_file(version, "json")).unwrap();
        text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// The first action of this kind in a commit.
    pub fn action(&self, version: u64, kind: &str) -> Json {
        self.actions(version).into_iter().find_map(|action| action.get(kind).cloned()).unwrap()
    }

    /// Writes a commit as another engine might.
    pub fn put_commit(&self, version: u64, actions: &[Json]) {
        let lines: Vec<_> = actions.iter().map(Json::to_string).collect();
        fs::write(self.log_file(version, "json"), lines.join("\n")).unwrap();
    }

    /// Adds `rows.parquet`, as the `parquet` crate writes it, with no statistics in the log.
    pub fn put_foreign_file(&self, version: u64, rows: &RecordBatch, options: WriterProperties) {
        let mut writer = ArrowWriter::try_new(Vec::new(), rows.schema(), Some(options)).unwrap();
        writer.write(rows).unwrap();
        let bytes = writer.into_inner().unwrap();
        fs::write(self.path.join("rows.parquet"), &bytes).unwrap();
        let add = json!({"path": "rows.parquet", "partitionValues": {}, "size": bytes.len(), "modificationTime": 0, "dataChange": true});
        self.put_commit(version, &[json!({"add": add})]);
    }

    /// Changes each action of this kind in a commit.
    pub fn edit(&self, version: u64, kind: &str, change: impl Fn(&mut Json)) {
        let mut actions = self.actions(version);
        actions.iter_mut().filter_map(|action| action.get_mut(kind)).for_each(change);
        self.put_commit(version, &actions);
    }

    /// Every Parquet file outside the log, whether or not a commit refers to it.
    pub fn stored_files(&self) -> Vec<PathBuf> {
        fn walk(path: &Path) -> Vec<PathBuf> {
            match fs::read_dir(path) {
                _ if path.ends_with("_delta_log") => Vec::new(),
                Ok(entries) => entries.flat_map(|entry| walk(&entry.unwrap().path())).collect(),
                Err(_) => Vec::from_iter(path.is_file().then(|| path.to_owned())),
            }
        }
        walk(&self.path)
    }

    /// Saves a file beside the table.
    pub fn file(&self, name: &str, contents: impl AsRef<[u8]>) -> PathBuf {
        let path = self.directory.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, contents).unwrap();
        path
    }

    /// The `table` command, in the directory that holds `t`.
    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_table"));
        command.args(args).current_dir(self.directory.path());
        command
    }

    /// The standard output of a command that must succeed.
    #[track_caller]
    pub fn run(&self, args: &[&str]) -> String {
        let Output { status, stdout, stderr } = self.command(args).output().unwrap();
        assert!(status.success(), "{args:?}: {}", String::from_utf8_lossy(&stderr));
        String::from_utf8(stdout).unwrap()
    }
}
