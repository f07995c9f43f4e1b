"""Every operation on real object stores, and how stores are configured."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from command import Table
from servers import AZURE_KEY, BUCKET, SECRET, s3_environment

STORES = pytest.mark.parametrize("table", ["minio", "azurite"], indirect=True)
LARGE = "SELECT id, md5(CAST(id AS STRING)) FROM range(800000)"


@STORES
@pytest.mark.parametrize("switch", ["checkpointPolicy = v2", "enableDeletionVectors = true"])
def test_every_operation_gives_what_it_does_on_a_disk(table, on_disk, switch):
    script = f"""
        CREATE TABLE $t (id INT, k STRING, v INT) PARTITIONED BY (k) TBLPROPERTIES
          (delta.{switch}, delta.enableChangeDataFeed = true, delta.checkpointInterval = 3);
        INSERT INTO $t VALUES (1, 'a b', 0), (2, 'a b', 0), (3, '50%/é+#?', 0), (4, NULL, 0);
        UPDATE $t SET v = 1 WHERE id = 1;
        MERGE INTO $t t USING (VALUES (2), (5)) s (id) ON t.id = s.id
          WHEN MATCHED THEN DELETE WHEN NOT MATCHED THEN INSERT (id, k) VALUES (s.id, 'new');
        INSERT INTO $t REPLACE WHERE k IS NULL VALUES (6, NULL, 6);
        ALTER TABLE $t ADD CONSTRAINT positive CHECK (id > 0)"""

    def outcome(t):
        t.sql(script)
        t.run("checkpoint", t.location)
        t.sql("DELETE FROM $t WHERE id = 5")
        feed = f"SELECT id, v, _change_type, _commit_version FROM table_changes('{t.location}', 1)"
        queries = ["SELECT * FROM $t", "SELECT * FROM $t VERSION AS OF 2", feed]
        history = [entry["operation"] for entry in t.run("history", t.location)]
        return history, [sorted(t.sql(query), key=str) for query in queries]

    expected = outcome(on_disk)
    assert expected[1][0] == [(1, "a b", 1), (3, "50%/é+#?", 0), (6, None, 6)]
    assert outcome(table) == expected


@STORES
def test_a_large_file_goes_up_in_parts_and_is_rewritten(table):
    table.sql(f"CREATE TABLE $t (id BIGINT, hash STRING); INSERT INTO $t {LARGE}")
    assert table.run("files", table.location)[0]["sizeInBytes"] > 20 << 20
    table.sql("DELETE FROM $t WHERE id = 7")
    assert table.sql("SELECT count(hash), sum(id) FROM $t") == [(799999, sum(range(800000)) - 7)]


def test_a_failed_write_aborts_its_upload_and_leaves_no_file(on_minio, minio):
    on_minio.sql("CREATE TABLE $t (id BIGINT, hash STRING, CONSTRAINT c CHECK (id < 799999))")
    assert "799999" in on_minio.refusal("sql", f"INSERT INTO $t {LARGE} ORDER BY 1")
    assert "Uploads" not in minio.list_multipart_uploads(Bucket=BUCKET)
    stored = minio.list_objects_v2(Bucket=BUCKET, Prefix=on_minio.location.split("/", 3)[3])
    assert not [file for file in stored["Contents"] if file["Key"].endswith(".parquet")]


def test_options_override_the_environment_and_an_unknown_one_is_refused(on_minio):
    on_minio.sql("CREATE TABLE $t AS SELECT 1 AS id")
    wrong = on_minio.with_environment(AWS_SECRET_ACCESS_KEY="not-the-secret")
    read = ["read", on_minio.location, "--storage-option"]
    assert wrong.run(*read, f"aws_secret_access_key={SECRET}\n") == [{"id": 1}]
    message = on_minio.refusal(*read, "aws_secret=hidden")
    assert "aws_secret" in message and "hidden" not in message


@STORES
def test_a_wrong_credential_is_named_as_such_but_not_shown(table):
    secret = AZURE_KEY[::-1].replace("=", "A")
    wrong = table.with_environment(AWS_SECRET_ACCESS_KEY=secret, AZURE_STORAGE_ACCOUNT_KEY=secret)
    message = wrong.refusal("sql", "CREATE TABLE $t (id INT)")
    assert "403" in message and secret not in message


def test_a_wrong_signature_in_the_query_is_not_shown(on_azurite):
    environment = {**on_azurite.environment, "AZURE_STORAGE_SAS_TOKEN": "sv=2021-10-04&sig=hidden"}
    del environment["AZURE_STORAGE_ACCOUNT_KEY"]
    message = Table(on_azurite.location, environment).refusal("read", on_azurite.location)
    assert "403" in message and "hidden" not in message


@pytest.mark.parametrize(
    "url", ["s3://key:hidden@lake/t", "s3://key:hidden/x@lake/t", "az://lake/t?sig=hidden"]
)
def test_a_credential_in_the_url_is_refused_unseen(on_minio, on_azurite, url):
    # Should the refusal fail, the request still goes to one of our own servers.
    either = on_minio.with_environment(**on_azurite.environment)
    for arguments in (["read", url], ["sql", f"INSERT INTO delta.`{url}` VALUES (1)"]):
        message = either.refusal(*arguments)
        assert "cannot have a password" in message and "hidden" not in message


class CarelessStore(BaseHTTPRequestHandler):
    """Has no files, and takes every put whatever its conditions. With a session token it refuses
    everything, and repeats the request as S3 does."""

    def reply(self, status, body=""):
        if "x-amz-security-token" in self.headers:
            error = f"<Code>InvalidToken</Code><Message>It is malformed.</Message><Sent>{self.headers}</Sent>"
            status, body = 400, f'<?xml version="1.0"?><Error>{error}</Error>'
        self.send_response(status)
        self.send_header("ETag", '"1"')
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body.encode())

    def do_GET(self):
        self.reply(*((200, "<ListBucketResult/>") if "list-type" in self.path else (404,)))

    def do_PUT(self):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        conditions = ["if-none-match", "x-goog-if-generation-match"]
        self.server.puts.append((self.path, any(name in self.headers for name in conditions)))
        self.reply(200)

    def log_message(self, *_):
        pass


@pytest.fixture
def careless():
    with ThreadingHTTPServer(("127.0.0.1", 0), CarelessStore) as server:
        server.puts, endpoint = [], f"http://127.0.0.1:{server.server_port}"
        account = {"gcs_base_url": endpoint, "disable_oauth": True}
        account |= {"client_email": "", "private_key": "", "private_key_id": ""}
        google = {"GOOGLE_SERVICE_ACCOUNT_KEY": json.dumps(account), "GOOGLE_BASE_URL": endpoint}
        server.environment = s3_environment(endpoint) | google
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize("scheme", ["s3", "gs"])
def test_a_store_that_ignores_the_condition_gets_no_commit(careless, scheme):
    table = Table(f"{scheme}://{BUCKET}/t", careless.environment)
    assert "conditional puts" in table.refusal("sql", "CREATE TABLE $t (id INT)")
    assert [("probe" in path, conditional) for path, conditional in careless.puts] == [
        (True, True)
    ] * 2


def test_a_reply_that_repeats_the_request_is_cut_to_its_message(careless):
    table = Table(f"s3://{BUCKET}/t", careless.environment | {"AWS_SESSION_TOKEN": "hidden"})
    message = table.refusal("read", table.location)
    assert "InvalidToken: It is malformed" in message and "hidden" not in message


def test_the_log_holds_no_credential(on_minio, minio):
    option = f"--storage-option=aws_secret_access_key={SECRET}"
    on_minio.run("sql", f"CREATE TABLE {on_minio.name} AS SELECT 1 AS id", option)
    for file in minio.list_objects_v2(Bucket=BUCKET, Prefix=on_minio.location.split("/", 3)[3])[
        "Contents"
    ]:
        assert (
            SECRET.encode() not in minio.get_object(Bucket=BUCKET, Key=file["Key"])["Body"].read()
        )


@pytest.mark.parametrize(
    "option",
    [
        "azure_storage_account_key:hidden==",
        'google_service_account={"private_key": "hidden"}',
        "google_base_url=$endpoint/?sig=hidden",
    ],
)
def test_a_secret_in_the_wrong_place_is_refused_unseen(careless, option):
    table = Table(f"gs://{BUCKET}/t", careless.environment)
    option = option.replace("$endpoint", careless.environment["GOOGLE_BASE_URL"])
    message = table.refusal("read", table.location, "--storage-option", option)
    assert option[:12] in message and "hidden" not in message


def test_options_shut_out_the_variables_that_the_store_would_prefer(on_minio, careless):
    on_minio.sql("CREATE TABLE $t AS SELECT 1 AS id")
    elsewhere = careless.environment["AWS_ENDPOINT_URL"]
    table = on_minio.with_environment(AWS_ENDPOINT_URL_S3=elsewhere, AWS_SESSION_TOKEN="another's")
    options = [f"--storage-option={key}={value}" for key, value in on_minio.environment.items()]
    assert table.run("read", table.location, *options) == [{"id": 1}]


@STORES
def test_a_table_in_a_store_is_looked_after(table, tmp_path):
    rows = "SELECT id, '50%/é #' || id % 2 AS k FROM range(4)"
    table.sql(f"CREATE TABLE $t PARTITIONED BY (k) AS {rows}; INSERT INTO $t {rows}")
    table.sql("OPTIMIZE $t; DELETE FROM $t WHERE id = 1; RESTORE $t VERSION AS OF 2")
    table.sql(f"CREATE TABLE delta.`{table.location}-shallow` SHALLOW CLONE $t")
    (report,) = table.run("vacuum", table.location, "--retain-hours", 0, "--force")
    assert report["numFilesDeleted"] == 5
    table.run("clone", f"{table.location}-shallow", tmp_path / "copy")
    table.run("clone", tmp_path / "copy", f"{table.location}-back")
    assert table.sql(f"SELECT count(*), sum(id) FROM delta.`{table.location}-back`") == [(8, 12)]
    assert table.run("verify", table.location, "--deep") == []
    assert not any(finding["isProblem"] for finding in table.run("doctor", table.location))


@STORES
@pytest.mark.parametrize("kind", ["csv", "json", "parquet"])
def test_files_and_a_warehouse_are_kept_in_a_store(table, kind):
    files, warehouse = f"{kind}.`{table.location}/files`", ["--warehouse", f"{table.location}/lake"]
    table.sql(f"CREATE TABLE {files} PARTITIONED BY (k) AS SELECT id, id % 2 AS k FROM range(4)")
    table.run("sql", f"CREATE TABLE orders AS SELECT * FROM {files} WHERE k = 1", *warehouse)
    assert table.run("sql", "SELECT sum(id) AS n FROM orders", *warehouse) == [{"n": 4}]
    assert table.run("sql", "DROP TABLE orders; SHOW TABLES", *warehouse) == []
    if kind == "parquet":
        assert table.run("convert", f"{table.location}/files")[0]["numFilesAdded"] == 2
