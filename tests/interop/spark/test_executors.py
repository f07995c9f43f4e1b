"""Spark, with executors that are processes of their own, queries a table while lakebed writes it."""

import os
import re
import subprocess
import sys
import threading
from pathlib import Path

import lakebed
import pyspark

ACCOUNTS, BALANCE = 400, 100
QUERIES = """
import os, sys
from pathlib import Path
from conftest import SETTINGS, SparkSession, delta_jars

jars, settings = delta_jars(Path(sys.argv[2])), {**SETTINGS, "spark.sql.shuffle.partitions": "2"}
builder = SparkSession.builder.master("local-cluster[2,1,1024]").config(map=settings)
for process in ("driver", "executor"):
    builder.config(f"spark.{process}.extraClassPath", jars)
builder.config("spark.executor.extraJavaOptions", SETTINGS["spark.driver.extraJavaOptions"])
spark = builder.getOrCreate()
spark.sparkContext.setLogLevel("OFF")
query = f"SELECT count(*), sum(balance), max(round) FROM delta.`{sys.argv[1]}`"
for _ in range(4):
    print("answer", *spark.sql(query).first(), flush=True)
print("answer", spark._jsc.sc().getExecutorMemoryStatus().size() - 1)
spark.stop()
"""


def test_every_query_sees_one_whole_version(tmp_path):
    session, table = lakebed.Session(), lakebed.Table(tmp_path / "accounts")
    accounts = session.range(ACCOUNTS).selectExpr(
        "id", "id % 4 AS k", f"{BALANCE} AS balance", "0 AS round"
    )
    table.write(accounts, partition_by="k", properties={"delta.enableDeletionVectors": True})
    is_done = threading.Event()

    def transfer():
        """Each commit moves money between two partitions, so half of one would change the sum."""
        number = 0
        while not is_done.wait(1):
            number += 1
            first = number % (ACCOUNTS - 1)
            moved = {"balance": f"balance + if(id = {first}, -7, 7)", "round": number}
            table.update(f"id IN ({first}, {first + 1})", moved)
            if number % 10 == 0:
                table.optimize()

    writer = threading.Thread(target=transfer)
    writer.start()
    addresses = dict.fromkeys(["SPARK_LOCAL_IP", "SPARK_LOCAL_HOSTNAME"], "127.0.0.1")
    try:
        printed = subprocess.check_output(
            [sys.executable, "-c", QUERIES, table.location, tmp_path / "jars"],
            cwd=Path(__file__).parent,
            env={
                **os.environ,
                **addresses,
                "SPARK_HOME": pyspark.__path__[0],
                "SPARK_SCALA_VERSION": "2.13",
            },
            text=True,
            timeout=900,
        )
    finally:
        is_done.set()
        writer.join()
    lines = re.findall(r"answer (.*)", printed)
    *answers, (executors,) = [list(map(int, line.split())) for line in lines]
    assert executors == 2
    assert {(rows, total) for rows, total, _ in answers} == {(ACCOUNTS, ACCOUNTS * BALANCE)}
    assert len({round_number for _, _, round_number in answers}) > 1
