"""Spark and lakebed get the same statements and expressions, and must come to the same rows."""

import os
import random

import pytest

SEEDS = int(os.environ.get("LAKEBED_SEEDS", "2"))


class Statements:
    """Seeded DELETE, UPDATE and MERGE statements on `id, n, word, point, k`."""

    def __init__(self, seed):
        self.rng = random.Random(seed)

    def maybe_null(self, value, kind):
        return f"CAST(NULL AS {kind})" if self.rng.random() < 0.2 else value

    def number(self):
        return self.maybe_null(str(self.rng.randint(-3, 6)), "INT")

    def word(self):
        return self.maybe_null(repr(self.rng.choice(["a", "ab", "b", "é", "z z"])), "STRING")

    def rows(self, count):
        def row(key):
            point = f"named_struct('x', {self.number()}, 'y', {self.word()})"
            return f"({key}, {self.number()}, {self.word()}, {point}, {self.number()})"

        return f"VALUES {', '.join(map(row, self.rng.sample(range(60), count)))}"

    def condition(self, table, depth=2):
        rng = self.rng
        if depth and rng.random() < 0.4:
            left, right = (self.condition(table, depth - 1) for _ in range(2))
            return rng.choice([f"({left} AND {right})", f"({left} OR {right})", f"NOT ({left})"])
        column = f"{table}.{rng.choice(['n', 'k', 'point.x'])}"
        return rng.choice(
            [
                f"{column} {rng.choice(['=', '<>', '<', '>=', '<=>'])} {self.number()}",
                f"{column} {rng.choice(['IN', 'NOT IN'])} ({self.number()}, {self.number()})",
                f"{column} IS NULL",
                f"{table}.id % 7 = {rng.randint(0, 6)}",
                f"{table}.id BETWEEN {rng.randint(0, 30)} AND {rng.randint(20, 60)}",
                f"{table}.word {rng.choice(['=', '>'])} {self.word()}",
                f"{table}.word LIKE 'a%'",
            ]
        )

    def assignments(self, table):
        choices = [
            f"n = {table}.n + {self.number()}",
            f"word = concat({table}.word, {self.word()})",
            f"point.x = coalesce({table}.k, {table}.point.x)",
            f"k = CASE WHEN {self.condition(table, 0)} THEN {self.number()} ELSE {table}.n END",
        ]
        return ", ".join(self.rng.sample(choices, self.rng.randint(1, 3)))

    def merge(self):
        by_source = "WHEN NOT MATCHED BY SOURCE"
        clauses = [
            f"WHEN MATCHED AND {self.condition('s')} THEN DELETE",
            f"WHEN MATCHED AND {self.condition('t')} THEN UPDATE SET {self.assignments('s')}",
            "WHEN MATCHED THEN UPDATE SET *",
            f"WHEN NOT MATCHED AND {self.condition('s')} THEN INSERT (id, k) VALUES (s.id, s.n)",
            "WHEN NOT MATCHED THEN INSERT *",
            f"{by_source} AND {self.condition('t')} THEN UPDATE SET {self.assignments('t')}",
        ]
        chosen = [clauses[index] for index in sorted(self.rng.sample(range(6), 4))]
        source = f"(SELECT * FROM ({self.rows(20)}) AS v (id, n, word, point, k)) s"
        return f"MERGE INTO $t t USING {source} ON t.id = s.id {' '.join(chosen)}"

    def next(self):
        return self.rng.choice(
            [
                f"DELETE FROM $t t WHERE {self.condition('t')} AND t.id % 2 = 0",
                f"UPDATE $t t SET {self.assignments('t')} WHERE {self.condition('t')}",
                self.merge(),
            ]
        )


@pytest.mark.parametrize("seed", range(SEEDS))
def test_random_changes(twins, seed):
    statements = Statements(seed)
    switches = [
        "enableChangeDataFeed = true",
        f"enableDeletionVectors = {str(seed % 2 == 1).lower()}",
        f"columnMapping.mode = {['name', 'none', 'id'][seed % 3]!r}",
    ]
    twins.by_spark(
        f"""CREATE TABLE $t (id INT, n INT, word STRING, point STRUCT<x: INT, y: STRING>, k INT)
        USING DELTA {"PARTITIONED BY (k)" if seed % 4 < 2 else ""}
        TBLPROPERTIES ({", ".join(f"delta.{switch}" for switch in switches)})""",
        f"INSERT INTO $t {statements.rows(40)}",
    )
    for _ in range(12):
        statement = statements.next()
        twins.by_lakebed(statement)
        expected = twins.in_spark("SELECT * FROM $t", twins.reference)
        assert twins.in_lakebed("SELECT * FROM $t") == expected, statement
    twins.assert_agree()
    twins.assert_feeds_agree("id, n, word, point, k")


# Each function that a table's expressions may use, on the columns of the test below.
EXPRESSIONS = """
    abs(n); add_months(d, n); array_contains(l, 2); btrim(s); cbrt(8.0e0); char_length(s)
    character_length(s); coalesce(n, 0); concat(s, '-', n); concat_ws('-', s, s); contains(s, 'b')
    cos(0); crc32(s); date(t); date_add(d, n); date_diff(d, DATE '2020-01-01'); date_sub(d, n)
    datediff(d, DATE '2020-01-01'); date_format(t, 'yyyy-MM-dd-HH'); date_format(d, 'yy/M/d E MMM')
    date_format(t, "hh:mm:ss.SSS a 'at' D%"); date_trunc('MONTH', t); date_trunc('week', t)
    date_trunc('hour', t); date_trunc('year', d); day(t); dayofmonth(d); dayofweek(d); dayofyear(d)
    endswith(s, 'c'); exp(0); greatest(n, 1); hour(t); hour(w); if(n > 0, s, 'no'); ifnull(s, '')
    instr(s, 'b'); isnan(f); isnotnull(n); isnull(n); last_day(d); lcase(s); least(n, 1); length(s)
    lower(s); lpad(s, 5, '*'); ltrim(s); md5(s); minute(t); mod(n, 3); month(t); nullif(n, 7)
    nvl(n, 1); nvl2(n, 1, 2); octet_length(s); pmod(n, 3); pow(n, 2); power(f, 2); quarter(d)
    regexp_like(s, 'b.'); repeat(s, 2); replace(s, 'b', 'x'); reverse(s); round(f); round(f, 1)
    round(m, 1); rpad(s, 2, '*'); rtrim(s); second(t); sha1(s); sha2(s, 256); sin(0); sqrt(abs(f))
    startswith(s, 'a'); substr(s, -2); substring(s, 0, 2); substring(s, 2, 2)
    substring_index(s, 'b', 1); to_date(t); translate(s, 'ab', 'x'); trim(s); trunc(d, 'MM')
    ucase(s);  upper(s); weekofyear(d); year(t); year(w); s RLIKE '^a'
    s NOT LIKE 'a%'; s || 'x'; n % 3; n / 2; -n * 2 + 1; m * 2; m + f; ceil(f); floor(m)
    CAST(f AS INT); CAST(m AS INT); CAST(n AS STRING); CAST(d AS STRING); CAST(t AS DATE)
    CAST(f AS DECIMAL(5, 1)); EXTRACT(YEAR FROM t); d > '2000-01-01'; t >= d; n BETWEEN 0 AND 9
    CAST(n / 2 AS TIMESTAMP); CAST(m AS TIMESTAMP); CAST(t AS DOUBLE); CAST(t AS BIGINT)
    round(n * 0.145e0 / 7, 2); round(1.005e0, 2); CAST(0.285e0 AS DECIMAL(5, 2)); round(f * 50, -1)
    CAST(f AS FLOAT) * 1.1; sqrt(CAST(abs(n) AS FLOAT)); CAST(f AS FLOAT) + n; s RLIKE '^\\\\w+$'
    length(CAST(s AS BINARY)); CAST('2024-01-01T23:00:00-05:00' AS DATE); date_add(d, 1)
    CAST('2024-01-01 23:00:00+02:00' AS TIMESTAMP_NTZ); add_months(t, -1); date_sub(t, 2)
    size(l); size(array(n, 1)); left(s, 2); right(s, 2); n & 3; n | 1; n <=> 7; position('b' IN s)
    EXTRACT(WEEK FROM d); EXTRACT(DOY FROM t); trunc(d, 'week'); date_trunc('quarter', t)
    date_format(date_trunc('week', DATE '9999-12-31'), 'yyyy-MM-dd'); s ILIKE 'É%'
"""


def test_stored_expressions_give_sparks_values(twins):
    twins.in_spark(
        """CREATE TABLE $t USING DELTA AS SELECT * FROM VALUES
        (1, 7, ' abc ', 2.5e0, 1.25, DATE '2024-02-29', TIMESTAMP '2024-12-31 23:59:59.999999',
          TIMESTAMP_NTZ '2021-01-03 04:05:06', array(1, 2)),
        (2, -4, 'éb', -1.75e0, -3.55, DATE '1969-12-28', TIMESTAMP '1969-12-31 12:00:01.5',
          TIMESTAMP_NTZ '1900-01-01 00:00:00', array(3, NULL)),
        (3, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL) AS v (id, n, s, f, m, d, t, w, l)"""
    )
    expressions = [one.strip() for one in EXPRESSIONS.strip().replace("\n", ";").split(";")]
    named = ", ".join(f"{one} AS c{index}" for index, one in enumerate(expressions))
    expected = zip(*twins.in_spark(f"SELECT id, {named} FROM $t"), strict=True)
    next(expected)
    differences = {}
    for expression, values in zip(expressions, expected, strict=True):
        try:
            found = tuple(row[1] for row in twins.in_lakebed(f"SELECT id, {expression} FROM $t"))
        except AssertionError as refusal:
            found = str(refusal).splitlines()[0]
        if found != values:
            differences[expression] = (found, values)
    assert not differences, "\n".join(map(str, differences.items()))
    # A table may store each of them.
    all_of_them = " AND ".join(f"(({one}) IS NULL OR true)" for one in expressions)
    twins.in_lakebed(f"ALTER TABLE $t ADD CONSTRAINT known CHECK ({all_of_them})")
