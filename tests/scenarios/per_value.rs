//! A function of one column is computed once for each value, and gives what it gives row by row.

use crate::support::*;

async fn table() -> Scratch {
    Scratch::after(
        "CREATE TABLE $t AS SELECT id, date_add(DATE '1969-06-01', nullif(int(id DIV 40), 7)) AS day,
           element_at(array('', 'a b', 'Größe 12', NULL, 'a longer string than twelve', '17'), int(id % 6) + 1) AS few,
           concat('né', id) AS many FROM range(20000)",
    )
    .await
}

#[tokio::test]
async fn results_are_those_of_each_row() {
    let t = table().await;
    let calls = [
        ("day", "date_format($, 'yyyy-MM')"),
        ("day", "year($)"),
        ("day", "date_trunc('week', $)"),
        ("day", "concat_ws('/', 'on', CAST($ AS STRING))"),
        ("few", "md5($)"),
        ("few", "split(upper($), ' ')"),
        ("few", "concat_ws('-', 'length', length($))"),
        ("many", "regexp_replace($, '[0-4]', '')"),
    ];
    for (column, call) in calls {
        // With a second column in it, a call is computed for each row.
        let [per_value, per_row] = [column.to_owned(), format!("if(id >= 0, {column}, NULL)")]
            .map(|value| format!("SELECT id, {} FROM $t ORDER BY id", call.replace('$', &value)));
        for (query, is_per_value) in [(&per_value, true), (&per_row, false)] {
            let plan = t.sql(&format!("EXPLAIN {query}")).await.unwrap().concat();
            assert_eq!(plan.contains("per_value["), is_per_value, "{plan}");
        }
        assert!(t.sql(&per_value).await.unwrap() == t.sql(&per_row).await.unwrap(), "{call}");
    }
}

#[tokio::test]
async fn only_the_values_that_reach_a_call_can_fail_it() {
    let t = table().await;
    let guarded = "SELECT sum(CASE WHEN id % 6 = 5 THEN abs(int(few)) END) FROM $t";
    assert_eq!(t.sql(guarded).await.unwrap(), [(17 * 3333).to_string()]);
    assert!(t.sql("SELECT sum(abs(int(few))) FROM $t").await.is_err());
}

#[tokio::test]
async fn a_random_value_differs_from_row_to_row() {
    let query = "SELECT count(DISTINCT concat(few, uuid())) FROM $t WHERE few IS NOT NULL";
    assert_eq!(table().await.sql(query).await.unwrap(), ["16667"]);
}

#[tokio::test]
async fn a_length_counts_characters() {
    let query = "SELECT DISTINCT few, length(few) FROM $t ORDER BY 2";
    let lengths =
        ["NULL|NULL", "|0", "17|2", "a b|3", "Größe 12|8", "a longer string than twelve|27"];
    let t = table().await;
    assert_eq!(t.sql(query).await.unwrap(), lengths);
    assert_eq!(t.sql("SELECT max(length(concat(many, many))) FROM $t").await.unwrap(), ["14"]);
    let bytes = "SELECT max(length(x)) FROM (SELECT many AS x FROM $t UNION ALL SELECT X'00')";
    assert_eq!(t.sql(bytes).await.unwrap(), ["8"]);
}

#[tokio::test]
async fn a_case_that_is_never_null_can_still_be_grouped_by() {
    let query = "SELECT k, count(*) FROM (SELECT CASE WHEN day > DATE '1970-10-12' THEN string(day) ELSE 'old' END AS k
        FROM $t) GROUP BY k ORDER BY k";
    assert_eq!(table().await.sql(query).await.unwrap(), ["1970-10-13|40", "old|19960"]);
}
