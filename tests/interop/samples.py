"""Rows of every Delta type, and a way to compare them across engines."""

import datetime as dt
import random
from decimal import Decimal

import pyarrow as pa

UTC = pa.timestamp("us", "UTC")
BRANCH = pa.struct([("name", pa.string()), ("marks", pa.list_(pa.float64()))])
TREE = pa.struct([("on", pa.bool_()), ("sum", pa.decimal128(30, 2)), ("all", pa.list_(BRANCH))])


def tree(i):
    """It has a NULL, and an empty list, at every depth."""
    branches = [{"name": f"n{i}", "marks": [i / 2, None][: i % 3]}, {"name": None, "marks": None}]
    return {
        "on": [True, False, None][i % 3],
        "sum": Decimal(-i * 10**20) if i % 7 else None,
        "all": [*branches, None][: i % 4] if i % 11 else None,
    }


def every_type(first_id, count):
    """Seeded rows whose columns call for each of lakebed's encodings, with and without NULLs."""
    rng = random.Random(first_id)
    ids = range(first_id, first_id + count)
    start = dt.datetime(1969, 12, 31, 23, tzinfo=dt.UTC)

    def column(make, data_type):
        return pa.array([None if rng.random() < 0.1 else make(i) for i in ids], data_type)

    return pa.table(
        {
            "id": pa.array(ids, pa.int64()),
            "flag": column(lambda i: i % 3 == 0, pa.bool_()),
            "tiny": column(lambda _: rng.randint(-128, 127), pa.int8()),
            "small": column(lambda _: rng.randint(-32768, 32767), pa.int16()),
            "medium": column(lambda _: rng.randint(-(2**22), 2**22), pa.int32()),
            "noise": column(lambda _: rng.randint(-(2**63), 2**63 - 1), pa.int64()),
            "wide_steps": column(lambda _: rng.randint(-(2**44), 2**44), pa.int64()),
            "runs": pa.array([i // 100 % 3 * 10**12 for i in ids], pa.int64()),
            "single": column(lambda i: i / 4, pa.float32()),
            "ratio": column(lambda _: rng.random(), pa.float64()),
            "level": column(lambda _: rng.choice([0.5, -1.25, 1e300]), pa.float64()),
            "cents": column(
                lambda _: Decimal(rng.randint(-99999, 99999)) / 100, pa.decimal128(7, 2)
            ),
            "price": column(lambda i: Decimal(i * 1001) / 1000, pa.decimal128(18, 3)),
            "huge": column(lambda i: Decimal(i * 10**20 + 7) / 10**4, pa.decimal128(38, 4)),
            "code": column(
                lambda _: rng.choice(["a", "é", "long enough to leave a view"]), pa.string()
            ),
            "note": column(lambda i: f"{i:08} " + "é" * rng.randint(0, 60), pa.string()),
            "blob": column(lambda _: rng.randbytes(rng.randint(0, 9)), pa.binary()),
            "born": column(lambda i: dt.date(1960, 1, 1) + dt.timedelta(days=i), pa.date32()),
            "seen": column(lambda i: start + dt.timedelta(microseconds=i * 1_000_003), UTC),
            "nothing": pa.nulls(count, pa.string()),
            "point": column(
                lambda i: {"x": i, "label": None if i % 2 else "p"},
                pa.struct([("x", pa.int64()), ("label", pa.string())]),
            ),
            "tags": column(lambda i: [i, None][: i % 3], pa.list_(pa.int32())),
            "extras": column(lambda i: [("k", i)][: i % 2], pa.map_(pa.string(), pa.int64())),
            "tree": column(tree, TREE),
        }
    )


def rows_of(table):
    """Python values in order of `id`, which hides how each engine lays its arrays out."""
    return sorted(table.to_pylist(), key=lambda row: row["id"])


def ids_of(table):
    return sorted(table["id"].to_pylist())
