//! The Rust of the README and `docs/`, with what it takes to run it: `cargo run --example manual`.

use std::path::Path;

use futures::TryStreamExt;
use lakebed::datafusion::prelude::SessionContext;
use lakebed::{
    FileFormat, FileReader, FileWriter, Options, Parameters, Result, SaveMode, Schema, Session,
    Table, col,
};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

#[tokio::main]
async fn main() -> Result<()> {
    let directory = tempfile::tempdir()?;
    std::env::set_current_dir(&directory)?;
    std::fs::create_dir("examples")?;
    for file in ["examples/orders.csv", "examples/changes.csv"] {
        std::fs::copy(Path::new(ROOT).join(file), file)?;
    }
    tables().await?;
    let session = Session::new(Options::default());
    files(&Table::at("copy", Options::default())?, &session).await?;
    parameters(&session).await
}

async fn tables() -> Result<()> {
    let batches = FileReader::new(["examples/orders.csv"]).load().await?;
    let changes = FileReader::new(["examples/changes.csv"]).load().await?;
    let schema = Schema::from_ddl("id LONG, day DATE, city STRING, total DOUBLE, status STRING")?;
    let context = SessionContext::new();

    let table = Table::create("orders", schema).partition_by(["day"]).await?;
    table.append(batches).await?;
    table.merge(changes).on(["id"]).update_all().insert_all().await?;
    table.update("id = 7").set("total = total * 2").await?;

    let rows = table.read().filter("day = '2027-01-02' AND total > 100").stream().await?;
    let plan = table.snapshot().await?.scan().filter(col("id").eq(7)).plan().await?; // no engine needed
    context.register_table("orders", table.provider().await?)?; // your own DataFusion session

    assert!(!rows.try_collect::<Vec<_>>().await?.is_empty());
    println!("id 7 may be in {} of {} files", plan.splits.len(), plan.table_files);
    Ok(())
}

async fn files(table: &Table, session: &Session) -> Result<()> {
    let rows =
        FileReader::new(["examples/orders.csv"]).option("mode", "DROPMALFORMED").load().await?;
    table.write(rows).partition_by(["day"]).await?;

    let rows = session.sql("SELECT * FROM csv.`examples/orders.csv`").await?;
    let writer = FileWriter::new(rows).format(FileFormat::Json).mode(SaveMode::Overwrite);
    writer.option("compression", "gzip").partition_by(["day"]).save("export").await?;
    Ok(())
}

async fn parameters(session: &Session) -> Result<()> {
    session
        .sql("CREATE TEMPORARY VIEW orders AS SELECT * FROM delta.`orders`")
        .await?
        .collect()
        .await?;
    let parameters = Parameters::new().named("city", "Oslo").positional(10);
    let rows =
        session.sql_with("SELECT * FROM orders WHERE city = :city LIMIT ?", &parameters).await?;
    assert!(!rows.try_collect::<Vec<_>>().await?.is_empty());
    Ok(())
}

#[test]
fn it_runs_every_block_of_the_manual() {
    let packed = |code: &str| code.split_whitespace().collect::<String>();
    let pages = std::fs::read_dir(Path::new(ROOT).join("docs")).unwrap();
    for page in pages.map(|page| page.unwrap().path()).chain([Path::new(ROOT).join("README.md")]) {
        for rest in std::fs::read_to_string(&page).unwrap().split("```rust").skip(1) {
            let (block, _) = rest.split_once("```").unwrap();
            assert!(packed(include_str!("manual.rs")).contains(&packed(block)), "{page:?}");
        }
    }
    main().unwrap();
}
