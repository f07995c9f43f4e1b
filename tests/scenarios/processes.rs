//! Several processes on one table.

use crate::support::{Scratch, properties};

const PROCESSES: usize = 8;

/// Each upsert adds a key of its own and updates one that all share, so all of them collide.
#[tokio::test]
async fn eight_processes_make_200_appends_and_80_upserts_and_lose_nothing() {
    let t = Scratch::new();
    let process = |number: usize| {
        for step in 0..35 {
            let id = 1 + number * 100 + step;
            let is_upsert = step % 7 == 3 || step % 7 == 6;
            let rows = if is_upsert {
                format!("id,v\n{id},{id}\n0,{id}\n")
            } else {
                format!("id,v\n{id},{id}\n")
            };
            let file = t.file(&format!("{number}.csv"), rows);
            let file = file.to_str().unwrap();
            t.run(&if is_upsert {
                ["merge", "t", file, "--on", "id"]
            } else {
                ["write", "t", file, "--mode", "append"]
            });
        }
    };
    std::thread::scope(|scope| {
        (0..PROCESSES).for_each(|number| drop(scope.spawn(move || process(number))))
    });

    let history = t.table.history(None).await.unwrap();
    let count =
        |operation| history.iter().filter(|entry| entry.operation() == Some(operation)).count();
    assert_eq!((count("WRITE"), count("MERGE")), (200, 80));
    assert_eq!(
        t.sql("SELECT count(id), count(DISTINCT id) FROM $t WHERE id = v").await.unwrap(),
        ["280|280"]
    );

    // The shared key holds the value of the last upsert in the log.
    let last = history.iter().find(|entry| entry.operation() == Some("MERGE")).unwrap().version;
    let added = format!(
        "SELECT id FROM $t VERSION AS OF {last} EXCEPT SELECT id FROM $t VERSION AS OF {}",
        last - 1
    );
    assert_eq!(t.sql("SELECT v FROM $t WHERE id = 0").await.unwrap(), t.sql(&added).await.unwrap());
}

/// All the rows start in one file, so every commit gives that file a new vector.
#[tokio::test]
async fn eight_processes_change_different_rows_of_one_file() {
    let t = Scratch::after(&format!(
        "CREATE TABLE $t {} AS SELECT id, 0 AS v FROM range(100)",
        properties(true)
    ))
    .await;
    let process = |number: usize| {
        for id in (number * 10..).take(5) {
            let file = t.file(&format!("{number}.csv"), format!("id,v\n{id},1\n"));
            t.run(&["merge", "t", file.to_str().unwrap(), "--on", "id"]);
            t.run(&["delete", "t", "--where", &format!("id = {}", id + 5)]);
        }
    };
    std::thread::scope(|scope| {
        (0..PROCESSES).for_each(|number| drop(scope.spawn(move || process(number))))
    });
    assert_eq!(
        t.sql("SELECT count(id), count(DISTINCT id), sum(v) FROM $t").await.unwrap(),
        ["60|60|40"]
    );
    assert_eq!((t.version().await, t.feed(1).await.len()), (80, 120));
}
