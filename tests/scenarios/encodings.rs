//! lakebed's own encoders, read back by the `parquet` crate.

use std::fs::File;
use std::sync::Arc;

use fastrand::Rng;
use lakebed::arrow::array::*;
use lakebed::arrow::buffer::{NullBuffer, OffsetBuffer};
use lakebed::arrow::compute::{cast, concat_batches};
use lakebed::arrow::datatypes::{DataType, Field};
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_reader::{
    ArrowReaderOptions, ParquetRecordBatchReaderBuilder, RowSelection,
};
use parquet::basic::{Compression, Encoding, Type};
use parquet::file::metadata::PageIndexPolicy;

use crate::support::{Scratch, columns};

fn open(t: &Scratch) -> ParquetRecordBatchReaderBuilder<File> {
    let options = ArrowReaderOptions::new().with_page_index_policy(PageIndexPolicy::Optional);
    ParquetRecordBatchReaderBuilder::try_new_with_options(
        File::open(&t.stored_files()[0]).unwrap(),
        options,
    )
    .unwrap()
}

/// Numbers of a random width and pattern, with a random pattern of NULLs.
fn numbers(random: &mut Rng, rows: usize) -> Int64Array {
    let (bits, base, shape, nulls) =
        (random.u32(0..64), random.i64(..) >> random.u32(0..64), random.u8(0..5), random.u8(0..5));
    let pool: Vec<i64> = (0..random.usize(1..700)).map(|_| random.i64(..) >> bits).collect();
    let value = |row: usize| {
        let number = match shape {
            0 => random.i64(..) >> bits,
            1 => pool[random.usize(..pool.len())],
            2 => pool[row / 100 % pool.len()],
            3 => (row as i64).wrapping_mul(pool[0]),
            _ => row as i64 * 3 + random.i64(0..3),
        };
        let is_null = [false, false, random.u8(..10) == 0, row < 9000, row.is_multiple_of(2)]
            [usize::from(nulls)];
        (!is_null).then_some(number.wrapping_add(base))
    };
    (0..rows).map(value).collect()
}

fn random_batch(random: &mut Rng, rows: usize) -> RecordBatch {
    let mut next = || numbers(random, rows);
    let text = |n: i64| format!("{}{n:x}", "é".repeat((n % 50).unsigned_abs() as usize));
    let decimals: Decimal128Array =
        next().iter().map(|n| n.map(|n| i128::from(n % 10i64.pow(18)))).collect();
    let wide: Decimal128Array = next().iter().map(|n| n.map(|n| i128::from(n) * 999)).collect();
    columns([
        ("long", Arc::new(next())),
        ("int", Arc::new(next().iter().map(|n| n.map(|n| n as i32)).collect::<Int32Array>())),
        ("byte", Arc::new(next().iter().map(|n| n.map(|n| n as i8)).collect::<Int8Array>())),
        (
            "double",
            Arc::new(
                next()
                    .iter()
                    .map(|n| {
                        n.map(|n| {
                            Some(f64::from_bits(n as u64))
                                .filter(|x| !x.is_nan())
                                .unwrap_or(f64::NAN)
                        })
                    })
                    .collect::<Float64Array>(),
            ),
        ),
        (
            "float",
            Arc::new(
                next()
                    .iter()
                    .map(|n| {
                        n.map(|n| {
                            Some(f32::from_bits(n as u32))
                                .filter(|x| !x.is_nan())
                                .unwrap_or(f32::NAN)
                        })
                    })
                    .collect::<Float32Array>(),
            ),
        ),
        ("decimal", Arc::new(decimals.with_precision_and_scale(18, 3).unwrap())),
        ("string", Arc::new(next().iter().map(|n| n.map(text)).collect::<StringArray>())),
        (
            "binary",
            Arc::new(
                next()
                    .iter()
                    .map(|n| n.map(|n| n.to_le_bytes().repeat((n & 15) as usize)))
                    .collect::<BinaryArray>(),
            ),
        ),
        ("flag", Arc::new(next().iter().map(|n| n.map(|n| n & 4 > 0)).collect::<BooleanArray>())),
        ("wide", Arc::new(wide.with_precision_and_scale(24, 2).unwrap())),
    ])
}

/// Structs, lists and maps up to `depth` deep, with values hidden under their NULLs.
fn nested(random: &mut Rng, rows: usize, depth: usize) -> ArrayRef {
    if depth == 0 {
        let leaves = random_batch(random, rows);
        return leaves.column(random.usize(..leaves.num_columns())).clone();
    }
    let null_share = [0, 0, 1, 5, 10][random.usize(..5)];
    let nulls = Some(NullBuffer::from_iter((0..rows).map(|_| random.u8(..10) >= null_share)));
    let (kind, longest) = (random.u8(..3), [0, 1, 3, 3, 20_000 / rows.max(1)][random.usize(..5)]);
    let offsets = OffsetBuffer::<i32>::from_lengths((0..rows).map(|_| random.usize(..=longest)));
    let elements = offsets[rows] as usize;
    let mut child = |name: &str, rows| {
        let depth = random.usize(depth / 2..depth);
        let values = nested(random, rows, depth);
        (Arc::new(Field::new(name, values.data_type().clone(), true)), values)
    };
    match kind {
        0 => {
            let (fields, values): (Vec<_>, _) =
                ["a", "b"].map(|a| child(a, rows)).into_iter().unzip();
            Arc::new(StructArray::new(fields.into(), values, nulls))
        }
        1 => {
            let (field, values) = child("element", elements);
            Arc::new(ListArray::new(field, offsets, values, nulls))
        }
        _ => {
            let keys: ArrayRef = Arc::new(Int32Array::from_iter_values(0..elements as i32));
            let key = Arc::new(Field::new("key", DataType::Int32, false));
            let entries = StructArray::from(vec![(key, keys), child("value", elements)]);
            let field = Arc::new(Field::new("key_value", entries.data_type().clone(), false));
            Arc::new(MapArray::new(field, offsets, entries, nulls, false))
        }
    }
}

/// Writes `given` in two batches, and reads all of it and then the rows from some row on.
async fn assert_round_trip(given: &RecordBatch, expected: &RecordBatch, seed: u64) -> Scratch {
    let (t, rows, mut random) = (Scratch::new(), given.num_rows(), Rng::with_seed(seed));
    let cut = random.usize(..rows);
    t.table.append(vec![given.slice(0, cut), given.slice(cut, rows - cut)]).await.unwrap();
    for start in [0, random.usize(..rows)] {
        let selection = RowSelection::from_consecutive_ranges(std::iter::once(start..rows), rows);
        let reader = open(&t).with_row_selection(selection).build().unwrap();
        let read: Vec<_> = reader.map(Result::unwrap).collect();
        assert!(
            concat_batches(&expected.schema(), &read).unwrap()
                == expected.slice(start, rows - start),
            "seed {seed}"
        );
    }
    t
}

#[tokio::test]
async fn nested_columns_decode_to_what_was_written_and_have_the_statistics_that_parquet_gives() {
    for seed in 0..60 {
        let mut random = Rng::with_seed(seed);
        let (rows, depth) = ([1, 2, 33, 1000, 8193][seed as usize % 5], random.usize(1..5));
        let rows = columns([("tree", nested(&mut random, rows, depth))]);
        let t = assert_round_trip(&rows, &rows, seed).await;

        let mut reference = ArrowWriter::try_new(Vec::new(), rows.schema(), None).unwrap();
        reference.write(&rows).unwrap();
        let (own, theirs) = (open(&t).metadata().clone(), reference.close().unwrap());
        for (own, theirs) in own.row_group(0).columns().iter().zip(theirs.row_group(0).columns()) {
            let (a, b) = (own.statistics().unwrap(), theirs.statistics().unwrap());
            assert_eq!(own.num_values(), theirs.num_values(), "seed {seed}");
            assert_eq!(a.null_count_opt(), b.null_count_opt(), "seed {seed}");
            // The two shorten strings, and bound floats, each in its own way.
            if !matches!(own.column_type(), Type::BYTE_ARRAY | Type::FLOAT | Type::DOUBLE) {
                assert_eq!(a.min_bytes_opt(), b.min_bytes_opt(), "seed {seed}");
                assert_eq!(a.max_bytes_opt(), b.max_bytes_opt(), "seed {seed}");
            }
        }
    }
}

#[tokio::test]
async fn random_columns_decode_to_what_was_written_also_when_rows_are_skipped() {
    for seed in 0..40 {
        let mut random = Rng::with_seed(seed);
        let rows = [1, 2, 33, 257, 258, 1000, 8192, 8193, 20_000][seed as usize % 9];
        let expected = random_batch(&mut random, rows);
        let layout = [
            DataType::Utf8,
            DataType::Utf8View,
            DataType::Dictionary(Box::new(DataType::Int32), Box::new(DataType::Utf8)),
        ];
        let mut given: Vec<_> = expected
            .schema()
            .fields()
            .iter()
            .map(|f| f.name().clone())
            .zip(expected.columns().to_vec())
            .collect();
        given[6].1 = cast(&given[6].1, &layout[random.usize(..3)]).unwrap();
        let given = given.into_iter().map(|(name, column)| (name, column, true));
        let given = RecordBatch::try_from_iter_with_nullable(given).unwrap();
        assert_round_trip(&given, &expected, seed).await;
    }
}

#[tokio::test]
async fn a_few_long_strings_among_nulls_take_few_pages() {
    let text = |row: u32| row.is_multiple_of(7000).then(|| row.to_string().repeat(70_000));
    let texts: ArrayRef = Arc::new((0..20_000).map(text).collect::<StringArray>());
    let member = (Arc::new(Field::new("trace", DataType::Utf8, true)), texts.clone());
    let rows = columns([("flat", texts), ("nested", Arc::new(StructArray::from(vec![member])))]);
    let footer = open(&assert_round_trip(&rows, &rows, 0).await).metadata().clone();
    let pages = footer.page_index_for_row_group(0);
    assert_eq!([0, 1].map(|leaf| pages.num_data_pages(leaf)), [Some(3); 2]);
}

#[tokio::test]
async fn encodings_follow_the_data_unless_a_property_asks_for_plain_ones() {
    let mut random = Rng::with_seed(1);
    let rows = columns([
        ("rising", Arc::new(Int64Array::from_iter_values(0..20_000))),
        (
            "few",
            Arc::new(Int64Array::from_iter_values((0..20_000).map(|_| random.i64(0..9) << 40))),
        ),
        ("noise", Arc::new(Int64Array::from_iter_values((0..20_000).map(|_| random.i64(..))))),
        (
            "codes",
            Arc::new(StringArray::from_iter_values(
                (0..20_000).map(|_| random.char('a'..='p').to_string()),
            )),
        ),
        (
            "prose",
            Arc::new(StringArray::from_iter_values(
                (0..20_000).map(|row| format!("the sentence number {row}")),
            )),
        ),
    ]);
    let chosen = async |encodings: &str| {
        let t = Scratch::new();
        t.table
            .append(rows.clone())
            .property("lakebed.parquet.encodings", encodings)
            .await
            .unwrap();
        let footer = open(&t).metadata().clone();
        assert!((0..5).all(|column| {
            footer
                .page_index_for_row_group(0)
                .column_index(column)
                .is_some_and(|index| index.num_pages() >= 3)
        }));
        let choice = |chunk: &parquet::file::metadata::ColumnChunkMetaData| {
            (
                chunk.page_encoding_stats_mask().unwrap().encodings().next().unwrap(),
                chunk.compression(),
            )
        };
        footer.row_group(0).columns().iter().map(choice).collect::<Vec<_>>()
    };
    let mut expected = [
        (Encoding::DELTA_BINARY_PACKED, Compression::SNAPPY),
        (Encoding::RLE_DICTIONARY, Compression::UNCOMPRESSED),
        (Encoding::PLAIN, Compression::UNCOMPRESSED),
        (Encoding::RLE_DICTIONARY, Compression::UNCOMPRESSED),
        (Encoding::PLAIN, Compression::SNAPPY),
    ];
    assert_eq!(chosen("auto").await, expected);
    expected[0].0 = Encoding::PLAIN;
    assert_eq!(chosen("plain").await, expected);
}
