"""Runs the shell and SQL blocks of the docs. A page's blocks share a folder, in order.
`python/tests/test_docs.py` runs the Python ones."""

import os
import re
import shutil
import signal
import subprocess
from pathlib import Path

import pytest
from command import BINARY
from servers import s3_environment

ROOT = Path(__file__).parents[2]
BLOCK = re.compile(r"^```(sh|sql)\n(.*?)^```", re.DOTALL | re.MULTILINE)
BUILDS = re.compile(r"^(cargo|pip|maturin|benches/run) ", re.MULTILINE)
STORES = "docs/stores.md"

ORDERS = "table write orders examples/orders.csv --partition-by day"
# What a page takes for granted.
GIVEN = {
    "docs/changing.md": f"""
        table sql 'CREATE TABLE delta.`stock` (id INT, n INT, place STRUCT<shelf: STRING>)'
        table sql 'INSERT INTO delta.`stock` (id, n) VALUES (1, 5), (2, 5), (3, 5)'
        table sql 'CREATE TABLE delta.`counts` AS
          SELECT *, named_struct("shelf", shelf) AS place
          FROM (VALUES (1, 0, "a"), (2, 7, "b"), (4, 1, "c")) v (id, n, shelf)'
        table sql 'CREATE TABLE delta.`customers` (id BIGINT, city STRING, ts BIGINT)'
        echo '{{"id": 1, "city": "Oslo", "ts": 10, "op": "I"}}' > events.json
        echo '{{"id": 2, "ts": 11, "op": "D"}}' >> events.json
        {ORDERS} --property delta.enableChangeDataFeed=true
        for id in 1 2 3 4 5; do table delete orders --where "id = $id"; done""",
    "docs/upkeep.md": f"{ORDERS}; table merge orders examples/changes.csv --on id",
}


def blocks_of(page):
    blocks = BLOCK.findall((ROOT / page).read_text())
    return [(language, text) for language, text in blocks if not BUILDS.search(text)]


PAGES = ["README.md", *(f"docs/{path.name}" for path in sorted(ROOT.glob("docs/*.md")))]


@pytest.fixture
def start(tmp_path):
    """Starts a shell in a folder that has `examples`, with `table` on its PATH."""
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/table").symlink_to(Path(BINARY).resolve())

    def start(script, **variables):
        return subprocess.Popen(
            ["bash", "-euo", "pipefail", "-c", script],
            cwd=tmp_path,
            env={"PATH": f"{tmp_path / 'bin'}:{os.environ['PATH']}", **variables},
            text=True,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
        )

    return start


def succeeds(process):
    output, errors = process.communicate()
    assert process.returncode == 0, f"{process.args[-1]}\n{errors}"
    return output


def prints_until_interrupted(process):
    line = process.stdout.readline()
    process.send_signal(signal.SIGINT)
    _, errors = process.communicate()
    assert line and not errors, f"{process.args[-1]}\n{errors}"


@pytest.mark.parametrize("page", [page for page in PAGES if page != STORES and blocks_of(page)])
def test_the_examples_run(page, start):
    succeeds(start(GIVEN.get(page, "")))
    for language, text in blocks_of(page):
        # A store without an endpoint and credentials would ask the instance metadata address.
        assert "://" not in text, f"only {STORES} is run with a store"
        if language == "sql":
            succeeds(start('table sql "$SQL"', SQL=text))
            continue
        for command in text.replace("\\\n", "").splitlines():
            if "--follow" in command:
                prints_until_interrupted(start(f"exec timeout 60 {command}"))
            else:
                succeeds(start(command))


def test_the_example_of_a_store_runs_on_minio(start, minio):
    [(_, text)] = blocks_of(STORES)
    settings, commands = text.split("\n", 1)
    environment = s3_environment(minio.meta.endpoint_url)
    assert re.findall(r"(\w+)=", settings) == [*environment]
    assert set(re.findall(r"(\w+)://", commands)) == {"s3"}
    assert "40" in succeeds(start(commands, **environment))
