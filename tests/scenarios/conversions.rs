//! A value converts to its column's type only if that does not change it.

use std::fs::File;
use std::sync::Arc;

use lakebed::arrow::array::*;
use lakebed::arrow::datatypes::{DataType, Field, Int8Type};
use lakebed::{DataFile, ErrorKind, FileReader};
use parquet::data_type::{Int64Type, Int96, Int96Type};
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::parser::parse_message_type;
use serde_json::json;

use crate::support::{Scratch, assert_fails, batch, columns};

#[tokio::test]
async fn a_lossy_value_is_refused_and_an_exact_one_converted() {
    let cases = [
        ("LONG", "DOUBLE", json!(3.9), json!(3.0), "3"),
        ("LONG", "DOUBLE", json!(9223372036854775808.0), json!(-0.0), "0"),
        ("LONG", "DOUBLE", json!("NaN"), json!(1e15), "1000000000000000"),
        ("BYTE", "LONG", json!(128), json!(-128), "-128"),
        ("DECIMAL(5,2)", "DECIMAL(9,3)", json!("1.239"), json!("1.230"), "1.23"),
        ("DECIMAL(5,2)", "DOUBLE", json!(1.239), json!(1.23), "1.23"),
        ("DECIMAL(5,2)", "LONG", json!(1000), json!(999), "999.00"),
        (
            "DOUBLE",
            "LONG",
            json!(9007199254740993i64),
            json!(9007199254740992i64),
            "9007199254740992.0",
        ),
        ("DOUBLE", "LONG", json!(i64::MAX), json!(1), "1.0"),
        ("FLOAT", "DOUBLE", json!(0.123456789012), json!(0.1), "0.1"),
        (
            "DATE",
            "TIMESTAMP",
            json!("2024-01-01T10:00:00Z"),
            json!("2024-01-01T00:00:00Z"),
            "2024-01-01",
        ),
    ];
    for (stored, given, lossy, exact, expected) in cases {
        let t = Scratch::after(&format!("CREATE TABLE $t (v {stored})")).await;
        let rows = |rows| t.table.append(batch(&format!("v {given}"), rows));
        assert_fails(
            rows(json!([[exact], [lossy]])).await,
            ErrorKind::InvalidInput,
            &["'v'", "row 2"],
        );
        rows(json!([[exact]])).await.unwrap();
        assert_eq!(
            (t.version().await, t.rows().await),
            (1, vec![expected.to_owned()]),
            "{given} to {stored}"
        );
    }
}

#[tokio::test]
async fn arrow_types_that_delta_lacks_become_ones_that_hold_them() {
    let t = Scratch::new();
    let rows = columns([
        ("a", Arc::new(UInt8Array::from(vec![200]))),
        ("b", Arc::new(UInt64Array::from(vec![u64::MAX]))),
        ("c", Arc::new(LargeStringArray::from(vec!["x"]))),
        ("d", Arc::new(DictionaryArray::<Int8Type>::from_iter(["y"]))),
        ("e", Arc::new(TimestampSecondArray::from(vec![3600]).with_timezone("Asia/Tokyo"))),
        ("f", Arc::new(Date64Array::from(vec![86_400_000]))),
        (
            "g",
            Arc::new(LargeListArray::from_iter_primitive::<Int8Type, _, _>([Some([
                Some(1),
                None,
            ])])),
        ),
    ]);
    t.table.append(rows).await.unwrap();
    let schema = t.table.snapshot().await.unwrap().schema().to_string();
    assert_eq!(
        schema,
        "a short, b decimal(20,0), c string, d string, e timestamp, f date, g array<byte>"
    );
    assert_eq!(
        t.rows().await,
        ["200|18446744073709551615|x|y|1970-01-01T01:00:00Z|1970-01-02|[1,null]"]
    );
}

#[tokio::test]
async fn a_member_without_a_type_is_null_also_in_a_column_with_null_structs() {
    let t = Scratch::after("CREATE TABLE $t (s STRUCT<a: INT, b: STRING>)").await;
    let fields = [Field::new("a", DataType::Int32, true), Field::new("b", DataType::Null, true)];
    let members: Vec<ArrayRef> =
        vec![Arc::new(Int32Array::from(vec![1, 2])), Arc::new(NullArray::new(2))];
    let structs = StructArray::new(fields.to_vec().into(), members, Some(vec![true, false].into()));
    t.table.append(columns([("s", Arc::new(structs))])).await.unwrap();
    assert_eq!(t.rows().await, ["NULL", r#"{"a":1,"b":null}"#]);
}

#[tokio::test]
async fn types_that_cannot_be_stored_are_refused_by_column() {
    let t = Scratch::new();
    let time = columns([("opens", Arc::new(Time32SecondArray::from(vec![1])))]);
    assert_fails(t.table.append(time).await, ErrorKind::InvalidInput, &["'opens'", "Time32"]);
    assert_fails(
        t.table.append(columns([("n", Arc::new(NullArray::new(1)))])).await,
        ErrorKind::InvalidInput,
        &["'n'"],
    );
    let too_long = Decimal128Array::from(vec![1 << 70]).with_precision_and_scale(5, 2).unwrap();
    assert_fails(
        t.table.append(columns([("d", Arc::new(too_long))])).await,
        ErrorKind::InvalidInput,
        &["'d'", "5 digits"],
    );
    assert!(!t.table.exists().await.unwrap());
}

#[tokio::test]
async fn nanoseconds_are_refused_with_the_cast_that_drops_them() {
    let t = Scratch::new();
    let at = |nanos: i64| {
        columns([("at", Arc::new(TimestampNanosecondArray::from(vec![nanos]).with_timezone_utc()))])
    };
    assert_fails(
        t.table.append(at(1_001)).await,
        ErrorKind::InvalidInput,
        &["'at'", "nanoseconds", "CAST(`at` AS TIMESTAMP)"],
    );
    t.table.append(at(-1_000)).await.unwrap();
    assert_eq!(t.rows().await, ["1969-12-31T23:59:59.999999Z"]);
}

fn write_int96_file(path: &std::path::Path) {
    const JULIAN_DAY_OF_9999_12_31: u32 = 5_373_484;
    let schema =
        parse_message_type("message spark { required int64 id; required int96 at; }").unwrap();
    let mut file = SerializedFileWriter::new(
        File::create(path).unwrap(),
        Arc::new(schema),
        Default::default(),
    )
    .unwrap();
    let mut group = file.next_row_group().unwrap();
    let mut ids = group.next_column().unwrap().unwrap();
    ids.typed::<Int64Type>().write_batch(&[1, 2], None, None).unwrap();
    ids.close().unwrap();
    let (mut times, time) =
        (group.next_column().unwrap().unwrap(), Int96::from(vec![0, 0, JULIAN_DAY_OF_9999_12_31]));
    times.typed::<Int96Type>().write_batch(&[time, time], None, None).unwrap();
    times.close().unwrap();
    group.close().unwrap();
    file.close().unwrap();
}

#[tokio::test]
async fn an_int96_timestamp_in_9999_reads_exactly_and_survives_a_rewrite() {
    let t = Scratch::after("CREATE TABLE $t (id LONG, at TIMESTAMP)").await;
    let path = t.path.join("spark.parquet");
    write_int96_file(&path);
    let mut transaction = t.table.transaction().await.unwrap();
    transaction.add_file(DataFile::new("spark.parquet", path.metadata().unwrap().len()));
    transaction.commit().await.unwrap();
    assert_eq!(t.select("at = '9999-12-31'").await, ["1", "2"]);

    t.table
        .merge(batch("id LONG, at TIMESTAMP", json!([[2, null]])))
        .on(["id"])
        .update_all()
        .await
        .unwrap();
    assert_eq!(t.rows().await, ["1|9999-12-31T00:00:00Z", "2|NULL"]);
    t.table.overwrite(FileReader::new([path]).load().await.unwrap()).await.unwrap();
    assert_eq!(t.rows().await, ["1|9999-12-31T00:00:00Z", "2|9999-12-31T00:00:00Z"]);
}
