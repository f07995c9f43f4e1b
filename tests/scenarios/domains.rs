//! Metadata domains: text that an application keeps in the log.

use lakebed::{ErrorKind, Table};

use crate::support::{Scratch, assert_fails};

async fn set(table: &Table, name: &str, text: &str) -> lakebed::Result<u64> {
    let mut transaction = table.transaction().await?;
    transaction.set_domain(name, text);
    Ok(transaction.commit().await?.version)
}

#[tokio::test]
async fn a_domain_lasts_through_checkpoints_until_it_is_removed() {
    let t = Scratch::after("CREATE TABLE $t (id LONG)").await;
    assert_fails(
        set(&t.table, "app", "1").await,
        ErrorKind::InvalidInput,
        &["delta.feature.domainMetadata"],
    );
    t.table.alter().set_property("delta.feature.domainMetadata", "supported").await.unwrap();
    assert_fails(
        set(&t.table, "delta.rowTracking", "1").await,
        ErrorKind::InvalidInput,
        &["Delta's own"],
    );
    for (name, text) in [("app", "1"), ("other", "x"), ("app", "2")] {
        set(&t.table, name, text).await.unwrap();
    }
    t.table.checkpoint().await.unwrap();
    let mut transaction = t.table.transaction().await.unwrap();
    transaction.remove_domain("other");
    transaction.commit().await.unwrap();
    for _ in 0..2 {
        let snapshot = t.reopen().snapshot().await.unwrap();
        assert_eq!((snapshot.domain("app"), snapshot.domain("other")), (Some("2"), None));
        t.table.checkpoint().await.unwrap();
    }
}

#[tokio::test]
async fn two_changes_to_one_domain_conflict() {
    let t = Scratch::after(
        "CREATE TABLE $t (id LONG) TBLPROPERTIES (delta.feature.domainMetadata = supported)",
    )
    .await;
    let (mut same, mut other) =
        (t.table.transaction().await.unwrap(), t.table.transaction().await.unwrap());
    same.set_domain("app", "late");
    other.set_domain("other", "late");
    set(&t.reopen(), "app", "first").await.unwrap();
    assert_fails(same.commit().await, ErrorKind::Conflict, &["domain 'app'"]);
    assert_eq!(other.commit().await.unwrap().version, 2);
}
