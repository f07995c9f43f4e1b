//! Rows that were written in order are not sorted again.

use lakebed::Write;

use crate::support::*;

async fn append(t: &Scratch, salt: u64) -> Write {
    let rows = format!(
        "SELECT nullif(pmod(hash(id, {salt}), 90000), 7) AS k, string(pmod(hash(id), 50)) AS s, id FROM range(3000)
         UNION ALL SELECT NULL, 'none', -{salt}"
    );
    t.table.append(t.session().sql(&rows).await.unwrap())
}

/// Also checks the rows, against a sort that knows of no order.
async fn is_sorted_anew(t: &Scratch, columns: &str, order: &str) -> bool {
    let query =
        |order: &str| format!("SELECT {columns} FROM $t WHERE id % 7 <> 3 ORDER BY {order}");
    let (plain, hidden) = (query(order), query(&format!("id IS NULL, {order}")));
    assert!(t.sql(&plain).await.unwrap() == t.sql(&hidden).await.unwrap(), "{plain}");
    t.sql(&format!("EXPLAIN {plain}")).await.unwrap()[2].contains("SortExec")
}

#[tokio::test]
async fn sorted_writes_are_merged_until_a_file_loses_its_order() {
    let t = Scratch::new();
    append(&t, 1).await.sort_by(["K", "s"]).await.unwrap();
    assert!(!is_sorted_anew(&t, "k, s", "k, s").await);
    append(&t, 2).await.sort_by(["k"]).await.unwrap();
    assert!(!is_sorted_anew(&t, "k AS other", "k").await);
    for order in ["k, s", "k DESC, s", "k NULLS LAST, s", "s, k"] {
        assert!(is_sorted_anew(&t, "k, s", order).await, "{order}");
    }

    t.sql("ALTER TABLE $t SET TBLPROPERTIES (delta.enableDeletionVectors = true); DELETE FROM $t WHERE id % 5 = 0").await.unwrap();
    assert!(!is_sorted_anew(&t, "k", "k").await);
    t.sql("ALTER TABLE $t SET TBLPROPERTIES (delta.enableDeletionVectors = false); UPDATE $t SET k = -k WHERE id = 6").await.unwrap();
    assert!(is_sorted_anew(&t, "k", "k").await);
}

#[tokio::test]
async fn the_files_of_one_write_are_read_in_their_order() {
    let t = Scratch::new();
    append(&t, 1).await.sort_by(["id"]).max_records_per_file(70).await.unwrap();
    assert!(!is_sorted_anew(&t, "id, s", "id").await);

    let t = Scratch::new();
    append(&t, 1).await.sort_by(["s", "k"]).max_records_per_file(70).await.unwrap();
    // Only exact bounds show that one file follows another.
    assert!(is_sorted_anew(&t, "s, k", "s, k").await);
}
