"""What the comparison with Spark cannot show: errors, safer defaults, and text that stays text."""

import datetime as dt
import functools
import operator
import pickle

import pyarrow as pa
import pytest
from lakebed import Row, Table, errors
from lakebed import functions as F
from lakebed import types as T

HOSTILE = "a'b\"c`d\\e -- /* ; ? :x {0} \n\x1b[31m"


def test_names_and_values_stay_text(spark, tmp_path):
    frame = spark.createDataFrame([(HOSTILE,), ("other",)], [HOSTILE])
    column = frame[0]
    found = frame.filter(column.isin(HOSTILE) & (column == HOSTILE)).alias(HOSTILE)
    found = found.withColumn(HOSTILE + "2", F.when(column.contains(HOSTILE), HOSTILE))
    assert found.collect() == [Row(**{HOSTILE: HOSTILE, HOSTILE + "2": HOSTILE})]
    assert spark.sql("SELECT ? AS v", [HOSTILE]).first().v == HOSTILE
    table = Table(tmp_path / "a`b'c")
    table.write(found.toDF("a", "b"))
    assert table.history().count() == 1
    with pytest.raises(errors.InvalidInputError):
        frame.select(column.cast("int) AS a, (1"))
    with pytest.raises(errors.InvalidInputError):
        frame.filter("true; DROP TABLE t")


def test_views_escape_their_values(spark, capsys):
    frame = spark.createDataFrame([("<script>\x1b[2J",)], ["<b>\x1b"])
    frame.show(truncate=False)
    frame.printSchema()
    assert "\x1b" not in capsys.readouterr().out
    page = frame._repr_html_()
    assert "&lt;script&gt;" in page and "&lt;b&gt;" in page and "<script" not in page


@pytest.mark.parametrize(
    "use",
    [
        lambda spark: spark.sparkContext,
        lambda spark: spark.range(1).rdd,
        lambda spark: spark.range(1).groupBy().pivot,
        lambda spark: spark.read.jdbc,
        lambda spark: spark.range(1).write.orc,
        lambda _: F.udf,
        lambda _: F.col("a").withField("b", 1),
    ],
)
def test_what_is_lacking_says_so(spark, use):
    with pytest.raises(errors.MissingMethodError, match="not supported by lakebed"):
        use(spark)


def test_a_wrong_or_ambiguous_name_fails_at_once(spark):
    left, right = spark.range(2).withColumn("name", F.lit("a")), spark.range(2)
    with pytest.raises(errors.AnalysisException, match="did you mean 'name'"):
        left.select("nmae")
    both = left.join(right, left.id == right.id)
    for use in [lambda: both.select("id"), lambda: both.filter("id > 0"), lambda: both["id"]]:
        with pytest.raises(errors.InvalidInputError, match="more than one column is 'id'"):
            use()
    with pytest.raises(errors.InvalidInputError, match="more than one column"):
        left.join(left, left.id == left.id)
    with pytest.raises(errors.NotFoundError, match="another DataFrame"):
        left.select(right.id)
    with pytest.raises(errors.InvalidInputError, match="same name"):
        both.createOrReplaceTempView("both")


@pytest.mark.parametrize(
    ("rows", "schema", "words"),
    [
        ([(1.5,)], "n INT", "column 'n'.*1.5"),
        ([(2**40,)], "n INT", "column 'n'"),
        ([("abc",)], "n ARRAY<STRING>", "column 'n'"),
        ([(1,), (1.5,)], ["n"], "both float and int"),
        ([(1, 2)], "n INT", "not a row of the 1 columns"),
        ([(None,)], "n INT NOT NULL", "NOT NULL"),
        ([], None, "give a schema"),
        (pa.table({"n": [1.5]}), "n INT", "'n'"),
    ],
)
def test_rows_that_do_not_fit_are_refused(spark, rows, schema, words):
    with pytest.raises(errors.InvalidInputError, match=words):
        spark.createDataFrame(rows, schema).collect()


def test_rows_with_names_match_by_them(spark):
    frame = spark.createDataFrame([Row(a=1, b=2), Row(b=4, a=3)])
    assert pickle.loads(pickle.dumps(frame.collect()))[1].asDict() == {"a": 3, "b": 4}


def test_a_time_without_a_zone_is_in_utc(spark):
    zoned = dt.datetime.fromisoformat("2024-01-01 09:00+09:00")
    frame = spark.createDataFrame([(zoned,)], T.StructType().add("at", T.TimestampType()))
    assert frame.filter(frame.at == zoned).first().at.isoformat() == "2024-01-01T00:00:00"


def test_long_chains_are_planned(spark):
    frame = spark.range(300)
    wanted = functools.reduce(operator.or_, [frame.id == n for n in range(200)])
    for _ in range(100):
        frame = frame.withColumn("id2", F.col("id") + 1)
    assert frame.filter(wanted).count() == 200


def test_many_batches_keep_their_order(spark):
    rows = pa.Table.from_batches(pa.table({"n": range(100_000)}).to_batches(1000))
    frame = spark.createDataFrame(rows).withColumn("at", F.monotonically_increasing_id())
    result = frame.filter("n >= 0").toArrow()
    assert result["n"] == result["at"] == rows["n"]


def test_a_bad_record_fails_by_default_and_warns_if_dropped(spark, tmp_path):
    (tmp_path / "a.csv").write_text("1\nx\n")
    with pytest.raises(errors.InvalidInputError, match="line 2"):
        spark.read.csv(tmp_path / "a.csv", "n INT").collect()
    with pytest.warns(errors.LakebedWarning, match="1 bad record"):
        assert spark.read.csv(tmp_path / "a.csv", "n INT", mode="DROPMALFORMED").collect() == [(1,)]


def test_a_frame_reads_the_latest_version_of_the_columns_it_knows(spark, orders, ids):
    frame = orders.read().filter("id > 4").cache()
    frame.createOrReplaceTempView("late")
    orders.append(pa.table({"id": [9], "more": [1]}), merge_schema=True)
    assert ids(frame) == ids(spark.sql("SELECT * FROM late")) == [5, 9]
    assert frame.columns == ["id", "k", "name"]
    orders.overwrite(pa.table({"id": ["a"]}), overwrite_schema=True, partition_by=[])
    with pytest.raises(errors.InvalidInputError, match="'id' has been changed"):
        frame.collect()


def test_overwriting_a_table_from_itself_undoes_no_commit(orders, ids):
    rivals = [pa.table({"id": [77], "k": [1]})]

    def meanwhile(batches):
        yield from batches
        if rivals:
            Table(orders.location).append(rivals.pop())

    orders.overwrite(orders.read().mapInArrow(meanwhile, orders.schema()).filter("id > 3"))
    assert ids(orders.read()) == [4, 5, 77]


def test_an_exception_of_the_callers_comes_back_as_it_is(spark, tmp_path):
    def failing(batches):
        yield from batches
        raise ZeroDivisionError("mine")

    with pytest.raises(ZeroDivisionError, match="mine"):
        spark.range(9).mapInArrow(failing, "id LONG").write.format("delta").save(tmp_path / "t")
    assert not Table(tmp_path / "t").exists()


def test_the_warehouse_takes_each_save_mode(spark, ids):
    spark.range(2).write.bucketBy(2, "id").sortBy("id").saveAsTable("t")
    with pytest.raises(errors.AlreadyExistsError):
        spark.range(1).write.saveAsTable("t")
    spark.table("t").withColumn("id", F.col("id") + 5).write.saveAsTable("t", mode="overwrite")
    assert ids(spark.table("t")) == [5, 6]
    assert ids(spark.read.option("versionAsOf", 0).table("t")) == [0, 1]
    assert Table.forName(spark, "t").version() == 1
    assert [own.name for own in spark.catalog.listTables()] == ["t"]
    assert spark.catalog.tableExists("t") and not spark.catalog.tableExists("u")


def test_a_setting_changes_how_partitions_are_overwritten(spark, ids):
    spark.range(4).withColumn("k", F.col("id") % 2).write.partitionBy("k").saveAsTable("t")
    spark.conf.set("spark.sql.sources.partitionOverwriteMode", "dynamic")
    spark.sql("SELECT 7L AS id, 1L AS k").write.insertInto("t", overwrite=True)
    spark.sql("SELECT 8L AS id, 0L AS k").write.saveAsTable("t", mode="overwrite")
    assert ids(spark.table("t")) == [7, 8]


def test_a_column_that_both_sides_descend_from_is_not_guessed(spark):
    rows = spark.range(3)
    joined = rows.filter("id > 0").crossJoin(rows.filter("id > 1").filter("true"))
    with pytest.raises(errors.InvalidInputError, match="more than one column"):
        joined.select(rows.id)


def test_two_explodes_are_not_zipped(spark):
    pairs = F.explode(F.lit([1, 2])), F.explode(F.create_map(F.lit(1), F.lit(2)))
    for second in pairs:
        with pytest.raises(errors.UnsupportedError, match="one array"):
            spark.range(1).select(pairs[0], second)


def test_random_numbers_are_the_same_in_each_action(spark, tmp_path, ids):
    table = Table(tmp_path / "t")
    table.write(spark.range(2000), maxRecordsPerFile=50)
    rows = table.read().withColumn("r", F.rand())
    for parts in [[rows.filter("r < 0.8"), rows.filter("r >= 0.8")], rows.randomSplit([4, 1])]:
        assert sorted(ids(parts[0]) + ids(parts[1])) == [*range(2000)]
        assert 1400 < parts[0].count() < 1800
    assert ids(rows.sample(0.1, 7)) == ids(rows.sample(False, fraction=0.1, seed=7)) != []
    assert len(rows.orderBy(F.rand(1)).take(3)) == 3
