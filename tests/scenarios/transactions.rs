//! Transactions driven by hand.

use lakebed::{DataFile, ErrorKind, col};
use serde_json::json;

use crate::support::{Scratch, assert_fails, batch};

async fn two_partitions() -> Scratch {
    Scratch::after("CREATE TABLE $t (id LONG, k STRING) PARTITIONED BY (k); INSERT INTO $t VALUES (1, 'a'), (2, 'b')").await
}

#[tokio::test]
async fn files_from_several_workers_replace_others_in_one_commit() {
    let t = two_partitions().await;
    let mut transaction = t.table.transaction().await.unwrap();
    for split in transaction.scan(col("k").eq("a")).await.unwrap().splits {
        transaction.remove_file(split.file);
    }
    for id in [3, 4] {
        let files =
            t.reopen().write_files(batch("id LONG, k STRING", json!([[id, "a"]]))).await.unwrap();
        files.into_iter().for_each(|file| transaction.add_file(file));
    }
    transaction.set_app_transaction("driver", 1);
    t.sql("INSERT INTO $t VALUES (5, 'b')").await.unwrap();
    assert_eq!(t.rows().await, ["1|a", "2|b", "5|b"]);
    assert_eq!(transaction.commit().await.unwrap().version, 3);
    assert_eq!(t.rows().await, ["2|b", "3|a", "4|a", "5|b"]);

    let mut repeated = t.table.transaction().await.unwrap();
    repeated.set_app_transaction("driver", 1);
    assert!(!repeated.commit().await.unwrap().committed);
}

#[tokio::test]
async fn a_read_that_found_nothing_still_conflicts() {
    let t = two_partitions().await;
    let mut transaction = t.table.transaction().await.unwrap();
    assert!(transaction.scan(col("id").gt(10)).await.unwrap().splits.is_empty());
    t.sql("INSERT INTO $t VALUES (11, 'c')").await.unwrap();
    assert_fails(transaction.commit().await, ErrorKind::Conflict, &["version 2", "k=c/"]);
}

#[tokio::test]
async fn a_transaction_does_not_commit_into_a_recreated_table() {
    let t = two_partitions().await;
    let transaction = t.table.transaction().await.unwrap();
    std::fs::remove_dir_all(&t.path).unwrap();
    t.sql("CREATE TABLE $t (other INT)").await.unwrap();
    assert_fails(transaction.commit().await, ErrorKind::Conflict, &["replaced"]);
    assert_eq!(t.version().await, 0);
}

#[tokio::test]
async fn a_file_cannot_be_removed_twice() {
    let t = two_partitions().await;
    let file = t.table.snapshot().await.unwrap().scan().plan().await.unwrap().splits.remove(0).file;
    let remove = async || {
        let mut transaction = t.reopen().transaction().await.unwrap();
        transaction.remove_file(file.clone());
        transaction
    };
    let (first, second) = (remove().await, remove().await);
    first.commit().await.unwrap();
    assert_fails(second.commit().await, ErrorKind::Conflict, &["removed", &file.path]);
    assert_fails(remove().await.commit().await, ErrorKind::InvalidInput, &["not in version 2"]);
}

#[tokio::test]
async fn rows_that_only_moved_conflict_once_they_change_or_if_their_old_file_is_needed() {
    let t = two_partitions().await;
    let read = async || {
        let mut transaction = t.table.transaction().await.unwrap();
        let file = transaction.scan(col("k").eq("a")).await.unwrap().splits.remove(0).file;
        (transaction, file)
    };
    let ((early, old), (late, _), (mut remover, _)) = (read().await, read().await, read().await);
    let moved = json!({"path": "compacted.parquet", "partitionValues": {"k": "a"}, "size": 1, "modificationTime": 0, "dataChange": false});
    t.put_commit(
        2,
        &[json!({"remove": {"path": old.path, "dataChange": false}}), json!({"add": moved})],
    );
    remover.remove_file(old);
    assert_fails(remover.commit().await, ErrorKind::Conflict, &["version 2"]);
    assert_eq!(early.commit().await.unwrap().version, 3);
    t.put_commit(4, &[json!({"remove": {"path": "compacted.parquet", "dataChange": true}})]);
    assert_fails(late.commit().await, ErrorKind::Conflict, &["version 4"]);
}

#[tokio::test]
async fn a_file_that_would_break_the_table_is_refused() {
    let t = two_partitions().await;
    let good = DataFile::clone(
        &t.table.write_files(batch("id LONG, k STRING", json!([[3, "a"]]))).await.unwrap()[0],
    );
    let add = async |change: fn(&mut DataFile)| {
        let (mut transaction, mut file) = (t.table.transaction().await.unwrap(), good.clone());
        change(&mut file);
        transaction.add_file(file);
        transaction.commit().await
    };
    assert_fails(
        add(|file| file.path = "typo.parquet".into()).await,
        ErrorKind::NotFound,
        &["typo.parquet"],
    );
    assert_fails(add(|file| file.size += 1).await, ErrorKind::InvalidInput, &["bytes"]);
    assert_fails(
        add(|file| file.partition_values.clear()).await,
        ErrorKind::InvalidInput,
        &["[k]"],
    );
    assert_fails(
        add(|file| file.path = "s3://bucket/x.parquet".into()).await,
        ErrorKind::Unsupported,
        &["another store"],
    );
    assert_eq!(t.version().await, 1);
}
