"""A PySpark script. `test_pyspark.py` runs it on Spark, and on lakebed with only its imports and its
session line changed. Each entry of `CASES` is given an empty folder."""

import datetime as dt
import io
from contextlib import redirect_stdout
from decimal import Decimal

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import Row, SparkSession, Window
from pyspark.sql import functions as F
from pyspark.sql import types as T

spark = SparkSession.builder.getOrCreate()

c = F.col
NOON = dt.datetime.fromisoformat("2024-02-29 12:34:56.789")
people = spark.createDataFrame(
    [
        (1, "Ann", "a", 10.5, dt.date(2024, 1, 31), ["x", "y"], Decimal("1.25")),
        (2, "bob o'Neil", "b", None, dt.date(2023, 12, 25), [], Decimal("-2.50")),
        (3, " Çem ", "a", 7.0, None, None, None),
        (4, None, None, float("nan"), dt.date(2024, 2, 29), ["y", None, "y"], Decimal("100.00")),
        (5, "Eve\\n", "c", -3.25, dt.date(2020, 6, 1), ["z"], Decimal("0.05")),
    ],
    "id INT, name STRING, team STRING, score DOUBLE, day DATE, tags ARRAY<STRING>, cost DECIMAL(9,2)",
)
teams = spark.createDataFrame(
    [("a", "Oslo", 1), ("b", "Lima", 2), ("d", "Pune", 9), (None, "None", 4)],
    ["team", "city", "id"],
)
nested = spark.createDataFrame(
    [
        Row(
            id=1, at=NOON, place=Row(city="Oslo", zip=150), counts={"a": 1, "b": 2}, raw=b"\x01\xff"
        ),
        Row(id=2, at=None, place=Row(city=None, zip=7), counts={}, raw=None),
    ]
)
plain = people.select("id", "name", "team")
left = spark.createDataFrame(
    [(1, "a"), (1, "a"), (2, None), (2, None), (3, "c")], "n INT, s STRING"
)
right = spark.createDataFrame([(1, "a"), (2, None), (4, "d")], "n INT, s STRING")
by_team = Window.partitionBy("team").orderBy(F.desc("id"))
running = Window.orderBy("id").rowsBetween(Window.unboundedPreceding, Window.currentRow)


def printed(action):
    with redirect_stdout(io.StringIO()) as text:
        action()
    return text.getvalue()


def values(*columns, of=people):
    """For functions whose default names are not compared."""
    return of.select(*columns).toDF(*map(str, range(len(columns))))


def file(folder, name, text):
    (folder / name).write_text(text)
    return str(folder / name)


def doubled(batches):
    for batch in batches:
        yield pa.RecordBatch.from_arrays(
            [pc.multiply(batch["id"].cast("int64"), 2), batch["name"]], ["twice", "name"]
        )


def self_join():
    later = (
        plain.filter(plain.id > 2)
        .withColumnRenamed("id", "other")
        .withColumnRenamed("team", "side")
    )
    return plain.join(later, plain.team == later.side).select(plain.id, later.other)


def view_of_itself():
    plain.createOrReplaceTempView("step")
    spark.sql("SELECT id + 1 AS id FROM step").createOrReplaceTempView("step")
    before = spark.table("step")
    spark.range(1).createOrReplaceTempView("step")
    return before.union(spark.sql("SELECT * FROM step"))


def round_trip(format, folder, **options):
    plain.na.drop().filter("id <> 3").write.format(format).options(**options).save(
        str(folder / "out")
    )
    return spark.read.format(format).options(**options).load(str(folder / "out"))


def save_modes(folder):
    path, counts = str(folder / "out"), []
    for mode in ["error", "append", "ignore", "overwrite"]:
        plain.write.mode(mode).partitionBy("team").parquet(path)
        counts.append(spark.read.parquet(path).count())
    return counts, sorted(spark.read.load(path).collect())


def text_round_trip(folder):
    teams.select("city").write.text(str(folder / "out"))
    return spark.read.text(str(folder / "out"))


def versions(folder):
    path = str(folder / "table")
    plain.write.format("delta").partitionBy("team").save(path)
    latest = spark.read.format("delta").load(path)
    wider = plain.filter("team = 'a'").withColumn("id", c("id") + 10)
    wider.write.format("delta").mode("overwrite").option("replaceWhere", "team = 'a'").save(path)
    first = spark.read.format("delta").option("versionAsOf", 0).load(path)
    return latest.withColumn("is_latest", F.lit(True)).unionByName(first, allowMissingColumns=True)


def named_table(_):
    plain.write.format("delta").partitionBy("team").saveAsTable("job_people")
    plain.limit(0).write.format("delta").mode("ignore").saveAsTable("job_people")
    plain.filter("id = 1").select("team", "name", "id").write.format("delta").mode(
        "append"
    ).saveAsTable("job_people")
    plain.filter("id = 2").toDF("a", "b", "c").write.insertInto("job_people")
    return spark.read.table("job_people").select("job_people.id", "name", "team")


SCHEMA = T.StructType(
    [
        T.StructField("n", T.ShortType(), False),
        T.StructField("d", T.DecimalType(5, 1)),
        T.StructField("m", T.MapType(T.StringType(), T.ArrayType(T.FloatType()))),
    ]
).add("s", T.StructType().add("t", "timestamp_ntz").add("b", T.BooleanType()))

FRAMES = {
    "people": lambda: people,
    "inferred": lambda: nested,
    "dicts": lambda: spark.createDataFrame([{"b": 1, "a": "x"}, {"b": 2, "a": None}]),
    "tuples": lambda: spark.createDataFrame(
        [(1, (2.5, True), [dt.date(2020, 1, 2)], Decimal("1.5"))]
    ),
    "bare": lambda: spark.createDataFrame([1, None], "int"),
    "empty": lambda: spark.createDataFrame([], "a: int, b: string"),
    "struct type": lambda: spark.createDataFrame(
        [(1, Decimal("1.5"), {"k": [0.5]}, (NOON, True))], SCHEMA
    ),
    "arrow": lambda: spark.createDataFrame(pa.table({"a": [1, 2], "b": ["x", None]})),
    "range": lambda: spark.range(10, 0, -3).union(spark.range(2)),
    "sql": lambda: spark.sql("SELECT 'x' AS a, 7 / 2 AS b").filter("b > 3"),
    "view": view_of_itself,
    "select": lambda: people.select(
        "ID", people.name, c("id") + 1, people["score"].alias("s"), F.lit("a'b\\"), "id"
    ),
    "star": lambda: plain.select("*", (c("id") * 2).alias("twice")).select(["twice", "name"]),
    "selectExpr": lambda: people.selectExpr("id / 2 AS half", "upper(name) n", "team"),
    "nested": lambda: nested.select("place.city", nested.place.zip, c("counts")["a"], "place.*"),
    "operators": lambda: people.select(
        c("id") / 2,
        7 % c("id"),
        -c("id") - 1 - 2,
        10 - (c("id") - 1),
        c("id") ** 2,
        c("cost") * 2,
        c("score") > 7,
        c("id") != 2,
        c("team").eqNullSafe(None),
    ),
    "tests": lambda: values(
        c("id").between(2, 3),
        c("team").isin("a", "c"),
        c("id").isin([]),
        c("name").like("%n%"),
        c("name").rlike("^[A-Z]"),
        c("name").contains("'"),
        c("name").startswith("A"),
        c("name").endswith("l"),
        c("name").isNull(),
        ~c("score").isNaN(),
        c("name").substr(2, 2),
    ),
    "casts": lambda: people.select(
        c("id").cast("string"),
        c("cost").cast(T.DoubleType()),
        c("name").try_cast("int"),
        c("day").cast("timestamp"),
        (c("id") + 1).cast("long"),
    ),
    "literals": lambda: values(
        *map(
            F.lit,
            [None, True, -1, 2**40, 0.1, "é\n", b"a", Decimal("-0.50"), NOON, NOON.date(), [1, 2]],
        )
    ),
    "when": lambda: people.select(
        F.when(c("id") < 2, "low").when(c("id") < 4, c("team")).otherwise("high"),
        F.when(c("id") == 1, 1.5),
    ),
    "filter": lambda: people.filter(
        (c("id") > 1) & (c("team").isNotNull() | (c("score") < 0))
    ).where("id <> 3"),
    "filter on a dropped column": lambda: (
        people.select("name").filter(people.id > 2).filter(c("score") > 0)
    ),
    "withColumn": lambda: (
        plain.withColumn("ID", c("id") * 1.5)
        .withColumn("a b", F.expr("id + 1"))
        .withColumns({"x": c("a b"), "name": F.lit(0)})
    ),
    "rename": lambda: (
        plain.withColumnRenamed("NAME", "n.m").withColumnRenamed("none", "x").select("`n.m`", "id")
    ),
    "drop": lambda: people.drop("tags", "none", people.cost).drop(c("day")),
    "distinct": lambda: left.distinct(),
    "dropDuplicates": lambda: plain.dropDuplicates(["team"]).select("team"),
    "nulls": lambda: people.fillna(0).fillna({"name": "?"}).dropna(subset=["team", "day"]),
    "count by": lambda: people.groupBy("team").count(),
    "agg": lambda: people.groupBy("team", (c("id") % 2).alias("odd")).agg(
        F.count("*"),
        F.sum("id"),
        F.avg("id"),
        F.max("name"),
        F.min("day"),
        F.sum("cost"),
        F.countDistinct("score"),
        F.count("name"),
    ),
    "agg of all": lambda: people.agg(
        F.round(F.stddev("id"), 6).alias("s"),
        F.sort_array(F.collect_set("team")).alias("t"),
        F.size(F.collect_list("name")).alias("n"),
        F.max_by("name", "id"),
        F.median("id"),
        F.sum_distinct(c("id") % 2),
    ),
    "agg by name": lambda: people.groupBy(F.lit(7).alias("k")).agg({"id": "max"}),
    "agg shortcuts": lambda: (
        teams.groupby(teams.team).sum().join(teams.groupBy("team").mean("id"), "team")
    ),
    "rollup": lambda: left.rollup("n", "s").count(),
    "cube": lambda: left.cube("n", "s").agg(F.sum("n").alias("total")),
    **{
        f"{how} join": lambda how=how: plain.join(teams, "team", how)
        for how in ["inner", "left", "right", "outer", "left_semi", "left_anti"]
    },
    "join on two": lambda: plain.join(teams, ["team", "id"], "full"),
    "join keys": lambda: plain.join(teams, "team", "full").select(
        "team", plain.team, teams.team, teams.id
    ),
    "join on a condition": lambda: plain.join(
        teams, [plain.team == teams.team, plain.id >= teams.id], "left"
    ).drop(teams.team),
    "join of aliases": lambda: (
        plain.alias("a")
        .join(plain.alias("b"), c("a.id") == c("b.id") + 1)
        .select("a.*", "b.name")
        .filter("b.name IS NOT NULL")
    ),
    "join of one side": lambda: plain.join(teams, plain.id == teams.id).select(
        teams["*"], plain.name
    ),
    "self join": self_join,
    "join to a part of itself": lambda: (
        plain.withColumn("a", F.lit(1))
        .withColumn("b", F.lit(2))
        .join(plain.filter("id > 3").select("id", F.lit(0).alias("z")), "id", "left")
        .select(plain.id, "z")
    ),
    "nulls after a join": lambda: plain.join(teams, plain.team == teams.team, "left").fillna("?"),
    "nulls of a field": lambda: (
        nested.withColumn("city", F.lit(None)).dropna(subset=["place.city"]).select("id")
    ),
    "latest of each": lambda: plain.orderBy(F.desc("id")).dropDuplicates(["team"]),
    "first of each": lambda: plain.dropDuplicates(["team"]),
    "sorted groups": lambda: (
        plain.orderBy(F.desc("id"))
        .coalesce(1)
        .groupBy("team")
        .agg(F.first("id"), F.collect_list("id"))
    ),
    "row index": lambda: plain.withColumn(
        "n", F.row_number().over(Window.orderBy(F.monotonically_increasing_id()))
    ),
    "text as numbers": lambda: plain.select(c("id").cast("string")).agg(
        F.sum("id"), F.avg("id"), F.max(F.round("id", 1))
    ),
    "stars": lambda: values(F.to_json(F.struct("*")), F.concat_ws("|", teams["*"]), of=teams),
    "fields of a list": lambda: nested.select(F.array("place").alias("all")).select(
        "all.zip", F.transform("all", lambda one: one.city).alias("cities")
    ),
    "expr": lambda: values(
        F.expr("sum(id)").over(by_team),
        F.struct(F.expr("id + 1 AS k")),
        F.format_number("cost", d=3),
        F.when(c("id") == 1, 0).otherwise(F.when(c("id") == 2, 1).otherwise(2)),
    ),
    "crossJoin": lambda: right.crossJoin(teams.select("city")),
    "union": lambda: left.union(right.select(c("n") * 1.5, "s")),
    "unionByName": lambda: left.unionByName(right.select("s", "n")).unionByName(teams, True),
    "intersect": lambda: left.intersect(right),
    "intersectAll": lambda: left.intersectAll(left.union(right)),
    "subtract": lambda: left.subtract(right.limit(0)).subtract(right.filter("n = 2")),
    "exceptAll": lambda: left.exceptAll(right),
    "repartition": lambda: (
        plain.repartition(3).repartition("team").repartition(2, c("id")).coalesce(1).cache()
    ),
    "mapInArrow": lambda: plain.mapInArrow(doubled, "twice LONG, name STRING").filter("twice > 2"),
    "ranks": lambda: values(
        "id",
        *(
            f.over(by_team)
            for f in [
                F.row_number(),
                F.rank(),
                F.dense_rank(),
                F.percent_rank(),
                F.ntile(2),
                F.lag("id"),
                F.lead("name", 1, "?"),
            ]
        ),
    ),
    "frames": lambda: values(
        "id",
        F.sum("id").over(running),
        F.last("day", True).over(running),
        F.first("name").over(by_team),
        F.count("*").over(Window.partitionBy("team")),
        F.avg("id").over(Window.orderBy("id").rangeBetween(-1, 1)),
    ),
    "explode": lambda: people.select("id", F.explode("tags")).withColumn(
        "part", F.explode(F.array(F.lit(1), "id"))
    ),
    "explode_outer": lambda: people.select("id", F.explode_outer("tags").alias("tag")),
    "posexplode": lambda: people.select(F.posexplode("tags"), "id"),
    "explode a map": lambda: nested.select("id", F.explode_outer("counts")).union(
        nested.select("id", F.explode("counts").alias("k", "v"))
    ),
    "conditions": lambda: values(
        F.coalesce("name", "team", F.lit("?")),
        F.greatest("id", F.lit(3)),
        F.least("id", "score"),
        F.isnan("score"),
        F.isnull("day"),
        F.nanvl("score", F.lit(0.0)),
        F.nullif("id", F.lit(1)),
    ),
    "numbers": lambda: people.select(
        F.abs("score"),
        F.round("cost", 1),
        F.round(c("id") * 15, -1),
        F.ceil("cost"),
        F.floor(c("id") / 2),
        F.sqrt("id"),
        F.pow("id", 2),
        F.pmod(-c("id").cast("long"), 3),
        F.signum("score"),
        F.log2(F.lit(8)),
        F.format_number("id", 2),
    ),
    "text": lambda: people.select(
        F.upper("name"),
        F.lower("name"),
        F.initcap("name"),
        F.trim("name"),
        F.length("name"),
        F.reverse("name"),
        F.concat("name", "team"),
        F.concat_ws("-", "name", "id"),
        F.substring("name", 2, 3),
        F.lpad("team", 3, "*"),
        F.split("name", " "),
        F.instr("name", "n"),
        F.regexp_extract("name", r"(\w)(\w)", 2),
        F.translate("name", "An", "a"),
        F.format_string("%d:%s", "id", "team"),
        F.md5("name"),
        F.sha2("name", 256),
    ),
    "more text": lambda: values(
        F.regexp_replace("name", r"(\w)\s", "$1_"),
        F.locate("n", "name"),
        F.repeat("team", 2),
        F.substring_index("name", " ", 1),
        F.base64("name"),
        F.levenshtein("name", "team"),
        F.xxhash64("name", "id"),
        F.ascii("team"),
        F.hex("id"),
    ),
    "dates": lambda: people.select(
        F.year("day"),
        F.month("day"),
        F.dayofweek("day"),
        F.weekofyear("day"),
        F.date_add("day", 1),
        F.date_sub("day", "id"),
        F.add_months("day", 1),
        F.datediff(F.lit("2024-03-01"), "day"),
        F.last_day("day"),
        F.trunc("day", "month"),
        F.date_format("day", "d MMM yy"),
        F.next_day("day", "Mon"),
    ),
    "times": lambda: values(
        F.hour("at"),
        F.second("at"),
        F.date_trunc("hour", "at"),
        F.to_date("at"),
        F.unix_timestamp("at"),
        F.from_unixtime("id"),
        F.to_timestamp(F.lit("1/2/2024 03:04"), "M/d/y HH:mm"),
        c("at") + dt.timedelta(hours=12),
        F.from_utc_timestamp("at", "Asia/Tokyo"),
        F.months_between("at", F.lit("2023-01-15")),
        of=nested,
    ),
    "arrays": lambda: values(
        F.size("tags"),
        F.array_contains("tags", "y"),
        F.array_distinct("tags"),
        F.array_join("tags", ","),
        F.sort_array("tags", False),
        F.get("tags", 0),
        F.try_element_at("tags", F.lit(-1)),
        F.sequence(F.lit(1), c("id").cast("long")),
        F.array_max("tags"),
        F.array_union("tags", F.array("team")),
        F.slice("tags", 1, 1),
        F.transform("tags", lambda tag: F.concat(tag, "team")),
        F.filter("tags", lambda tag: tag != "x"),
    ),
    "structs and maps": lambda: values(
        F.struct("id", nested.place.city.alias("c"), c("id") + 1),
        F.create_map(F.lit("k"), "id"),
        F.map_keys("counts"),
        F.element_at("counts", "b"),
        F.to_json("place"),
        F.from_json(F.lit('{"a": [1]}'), "a ARRAY<INT>").a[0],
        F.get_json_object(F.lit('{"a": 1}'), "$.a"),
        of=nested,
    ),
}

# These are compared as they are, so the order of rows counts.
ANSWERS = {
    "orderBy": lambda: people.orderBy("team", c("score").desc()).select("id").collect(),
    "directions": lambda: plain.sort(["team", "id"], ascending=[False, True]).collect(),
    "nulls last": lambda: (
        plain.orderBy(F.asc_nulls_last("name"))
        .withColumn("n", c("id") + 1)
        .filter("id > 1")
        .collect()
    ),
    "order by a dropped column": lambda: people.select("name").orderBy(F.desc("id")).collect(),
    "order of exploded rows": lambda: (
        people.orderBy(F.desc("id")).select(F.explode("tags")).collect()
    ),
    "numbered rows": lambda: (
        plain.orderBy(F.desc("id")).withColumn("n", F.monotonically_increasing_id()).collect()
    ),
    "order by an aggregate": lambda: (
        plain.groupBy("team")
        .agg(F.sum("id"), F.count("*").alias("n"))
        .filter(F.count("*") < 2)
        .orderBy(F.sum("id").desc())
        .collect()
    ),
    "pandas times": lambda: spark.createDataFrame(nested.select("at").dropna().toPandas()).dtypes,
    "order of input": lambda: plain.union(plain).withColumn("n", c("id") * 2).collect(),
    "limit": lambda: plain.orderBy(F.desc("id")).offset(1).limit(2).collect(),
    "count": lambda: (people.count(), people.filter("false").count(), people.limit(0).isEmpty()),
    "take": lambda: (plain.take(2), plain.head(), plain.head(1), plain.limit(0).first()),
    "rows": lambda: [
        (row.id, row["place"].city, row[0], row.asDict(True), repr(row))
        for row in nested.toLocalIterator()
    ],
    "columns": lambda: (
        people.columns,
        nested.dtypes,
        SCHEMA.simpleString(),
        SCHEMA.json(),
        repr(plain),
    ),
    "printSchema": lambda: printed(nested.printSchema) + printed(people.printSchema),
    "show": lambda: (
        printed(people.drop("name", "tags").show) + printed(nested.filter("id = 1").show)
    ),
    "show some": lambda: (
        printed(lambda: teams.show(2, False))
        + printed(lambda: teams.show(1, 3))
        + printed(lambda: right.show(vertical=True))
    ),
    "explain": lambda: printed(plain.explain).splitlines()[0],
    "toPandas": lambda: teams.dropna().toPandas().to_dict("list"),
}

CSV = 'id,name,day\n1,"Ann, B",2024-01-31\n2,,2023-12-25\n'
JSON = '{"z": 1, "a": {"y": [1.5], "b": "x"}}\n{"m": true, "z": 2}\n'
FILES = {
    "csv defaults": lambda folder: spark.read.csv(file(folder, "a.csv", CSV)),
    "csv header": lambda folder: spark.read.option("header", True).csv(file(folder, "a.csv", CSV)),
    "csv inferred": lambda folder: spark.read.csv(
        file(folder, "a.csv", CSV), header=True, inferSchema=True
    ).withColumn("id", c("id").cast("long")),
    "csv schema": lambda folder: (
        spark.read.schema("n INT, day DATE")
        .options(sep=";", dateFormat="M/d/y")
        .csv([file(folder, "a.csv", "1;1/31/2024\n")])
    ),
    "csv dropped": lambda folder: spark.read.csv(
        file(folder, "a.csv", "1,a\nx,b\n"), "n INT, s STRING", mode="DROPMALFORMED"
    ),
    "json": lambda folder: spark.read.json(file(folder, "a.json", JSON)),
    "json schema": lambda folder: spark.read.json(
        file(folder, "a.json", '{"z": 1}\n'), "z INT, q STRING"
    ),
    "json subset": lambda folder: spark.read.json(
        file(folder, "a.json", JSON), "a STRUCT<b: STRING>"
    ),
    "parquet subset": lambda folder: (
        plain.write.parquet(str(folder / "out")),
        spark.read.schema("team STRING").parquet(str(folder / "out")),
    )[1],
    "write csv": lambda folder: round_trip("csv", folder),
    "write csv with options": lambda folder: round_trip("csv", folder, header=True, sep="|"),
    "write json": lambda folder: round_trip("json", folder),
    "write parquet": lambda folder: round_trip("parquet", folder),
    "write text": text_round_trip,
    "save modes": save_modes,
    "versions": versions,
    "saveAsTable": named_table,
}

CASES = {
    **{name: lambda _, case=case: case() for name, case in {**FRAMES, **ANSWERS}.items()},
    **FILES,
}
