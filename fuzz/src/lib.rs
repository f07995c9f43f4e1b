//! A table in memory whose log holds a fuzzer's input.

use std::sync::Arc;

use lakebed::object_store::ObjectStoreExt;
use lakebed::object_store::memory::InMemory;
use lakebed::{Options, Predicate, Result, Table, col};
use serde_json::{Value as Json, json};

/// Each primitive type, with a value of it.
pub const TYPES: [(&str, &str); 13] = [
    ("long", "5"),
    ("string", "m"),
    ("byte", "5"),
    ("short", "5"),
    ("integer", "5"),
    ("float", "0.5"),
    ("double", "0.5"),
    ("decimal(9,2)", "1.25"),
    ("decimal(38,10)", "1.25"),
    ("boolean", "true"),
    ("date", "2024-01-02"),
    ("timestamp", "2024-01-02 03:04:05"),
    ("timestamp_ntz", "2024-01-02 03:04:05"),
];

pub fn run(work: impl Future<Output = ()>) {
    tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(work)
}

/// A column of each type, named `a`, `b` and so on.
pub fn column(index: usize) -> String {
    char::from(b'a' + index as u8).into()
}

pub fn schema() -> String {
    let field = |name: &str, data_type: Json| json!({"name": name, "type": data_type, "nullable": true, "metadata": {}});
    let mut fields: Vec<_> =
        TYPES.iter().enumerate().map(|(at, (name, _))| field(&column(at), json!(name))).collect();
    fields.push(field("s", json!({"type": "struct", "fields": [field("x", json!("long"))]})));
    json!({"type": "struct", "fields": fields}).to_string()
}

/// Conditions on every column of [`schema`].
pub fn predicates() -> Vec<Predicate> {
    let any = |test: fn(&str, &str) -> Predicate| {
        let each = TYPES.iter().enumerate().map(|(at, (_, value))| test(&column(at), value));
        each.reduce(Predicate::or).unwrap()
    };
    vec![
        any(|name, value| col(name).eq(value)),
        any(|name, value| col(name).gt(value)),
        any(|name, _| col(name).is_null()),
    ]
}

#[derive(Default)]
pub struct Fixture(Arc<InMemory>);

impl Fixture {
    pub async fn new(schema: &str, partition_by: &[String]) -> Self {
        let features =
            ["deletionVectors", "timestampNtz", "columnMapping", "typeWidening", "variantType"];
        let protocol = json!({"minReaderVersion": 3, "minWriterVersion": 7, "readerFeatures": features, "writerFeatures": features});
        let metadata = json!({"id": "x", "format": {"provider": "parquet"}, "schemaString": schema, "partitionColumns": partition_by, "configuration": {}});
        let fixture = Self::default();
        fixture
            .commit(
                0,
                format!("{}\n{}", json!({"protocol": protocol}), json!({"metaData": metadata})),
            )
            .await;
        fixture
    }

    pub async fn put(&self, name: &str, bytes: impl Into<Vec<u8>>) {
        self.0.put(&format!("t/{name}").into(), bytes.into().into()).await.unwrap();
    }

    pub async fn commit(&self, version: u64, lines: impl Into<Vec<u8>>) {
        self.put(&format!("_delta_log/{version:020}.json"), lines).await
    }

    /// Commits version 1, which adds a file that has this field too.
    pub async fn add(&self, field: &str, value: Json) {
        self.commit(1, json!({"add": {"path": "f.parquet", "size": 1, field: value}}).to_string())
            .await
    }

    pub fn options(&self) -> Options {
        Options::default().store(self.0.clone())
    }

    pub fn open(&self) -> Table {
        Table::at("t", self.options()).unwrap()
    }

    /// The sorted paths of all the files. The predicates must not fail where that works.
    pub async fn files(&self, predicates: &[Predicate]) -> Result<Vec<String>> {
        let snapshot = self.open().snapshot().await?;
        let plan = snapshot.scan().plan().await?;
        plan.partition_values()?;
        snapshot.totals().await?;
        for predicate in predicates {
            snapshot.scan().filter(predicate.clone()).plan().await?;
        }
        let mut paths: Vec<_> = plan.splits.iter().map(|split| split.file.decoded_path()).collect();
        paths.sort();
        Ok(paths)
    }

    /// Errors are fine and panics are not. A checkpoint must not change a readable table's files.
    pub async fn read_and_checkpoint(&self, predicates: &[Predicate]) -> Result<Vec<String>> {
        let (files, checkpoint) = (self.files(predicates).await, self.open().checkpoint().await);
        if let (Ok(files), Ok(_)) = (&files, checkpoint) {
            assert_eq!(&self.files(predicates).await.unwrap(), files);
        }
        files
    }
}
