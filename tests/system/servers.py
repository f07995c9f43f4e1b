"""MinIO and Azurite, each started on loopback with credentials of its own. `minio` and
`azurite-blob` must be on the PATH."""

import base64
import os
import socket
import subprocess
import time
import uuid
from contextlib import contextmanager

import boto3
import pytest
from azure.storage.blob import BlobServiceClient
from botocore.config import Config
from command import Table

BUCKET, USER, SECRET = "lake", "lakebed", "only-for-these-tests"
AZURE_KEY = base64.b64encode(SECRET.encode()).decode()


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextmanager
def serving(command, port, directory, **environment):
    environment = {"PATH": os.environ["PATH"], "HOME": str(directory), **environment}
    with (directory / "log").open("w") as log:
        server = subprocess.Popen(command, env=environment, cwd=directory, stdout=log, stderr=log)
    try:
        while server.poll() is None:
            with socket.socket() as client:
                if client.connect_ex(("127.0.0.1", port)) == 0:
                    break
            time.sleep(0.1)
        assert server.poll() is None, (directory / "log").read_text()
        yield f"http://127.0.0.1:{port}"
    finally:
        server.kill()
        server.wait()


@pytest.fixture(scope="session")
def minio(tmp_path_factory):
    port, directory = free_port(), tmp_path_factory.mktemp("minio")
    command = ["minio", "server", "--address", f"127.0.0.1:{port}", "data"]
    settings = {"MINIO_ROOT_USER": USER, "MINIO_ROOT_PASSWORD": SECRET}
    settings |= {"MINIO_BROWSER": "off", "MINIO_UPDATE": "off"}
    with serving(command, port, directory, **settings) as endpoint:
        client = boto3.client(
            "s3",
            endpoint_url=endpoint,
            region_name="us-east-1",
            aws_access_key_id=USER,
            aws_secret_access_key=SECRET,
            config=Config(retries={"max_attempts": 10}, proxies={}),
        )
        client.create_bucket(Bucket=BUCKET)
        yield client


@pytest.fixture(scope="session")
def azurite(tmp_path_factory):
    port, directory = free_port(), tmp_path_factory.mktemp("azurite")
    command = ["azurite-blob", "--blobHost", "127.0.0.1", "--blobPort", str(port), "--silent"]
    command += ["--disableTelemetry", "--skipApiVersionCheck", "--inMemoryPersistence"]
    with serving(command, port, directory, AZURITE_ACCOUNTS=f"{USER}:{AZURE_KEY}") as endpoint:
        account = {"account_name": USER, "account_key": AZURE_KEY}
        client = BlobServiceClient(f"{endpoint}/{USER}", account, use_env_settings=False)
        client.create_container(BUCKET)
        yield client


def s3_environment(endpoint):
    return {
        "AWS_ENDPOINT_URL": endpoint,
        "AWS_ACCESS_KEY_ID": USER,
        "AWS_SECRET_ACCESS_KEY": SECRET,
    }


@pytest.fixture
def on_disk(tmp_path):
    return Table(str(tmp_path / "t"))


@pytest.fixture
def on_minio(minio):
    return Table(f"s3://{BUCKET}/{uuid.uuid4()}/a table", s3_environment(minio.meta.endpoint_url))


@pytest.fixture
def on_azurite(azurite):
    environment = {
        "AZURE_STORAGE_ENDPOINT": azurite.url.rstrip("/"),
        "AZURE_STORAGE_ACCOUNT_NAME": USER,
        "AZURE_STORAGE_ACCOUNT_KEY": AZURE_KEY,
    }
    return Table(f"az://{BUCKET}/{uuid.uuid4()}/a table", environment)


@pytest.fixture
def table(request):
    return request.getfixturevalue(f"on_{request.param}")
