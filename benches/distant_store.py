"""MinIO on loopback, behind a relay that gives it the latency of a cloud."""

import asyncio
import os
import socket
import subprocess
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

BUCKET, USER, SECRET = "lake", "lakebed", "only-for-this-benchmark"
ONE_WAY_SECONDS = 0.010


async def forward(source: asyncio.StreamReader, sink: asyncio.StreamWriter) -> None:
    """Each piece is delayed by itself, so the delay does not limit the bandwidth."""
    pieces: asyncio.Queue[tuple[float, bytes]] = asyncio.Queue()

    async def receive() -> None:
        with suppress(ConnectionError):
            while piece := await source.read(1 << 20):
                pieces.put_nowait((time.monotonic() + ONE_WAY_SECONDS, piece))
        pieces.put_nowait((0, b""))

    receiving = asyncio.create_task(receive())
    with suppress(ConnectionError):
        while (next_piece := await pieces.get())[1]:
            await asyncio.sleep(next_piece[0] - time.monotonic())
            sink.write(next_piece[1])
            await sink.drain()
    sink.close()
    await receiving


async def relay(listener: socket.socket, port: int) -> None:
    async def serve(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        answers, requests = await asyncio.open_connection("127.0.0.1", port, limit=1 << 20)
        await asyncio.gather(forward(reader, requests), forward(answers, writer))

    server = await asyncio.start_server(serve, sock=listener, limit=1 << 20)
    await server.serve_forever()


@contextmanager
def distant_store(directory: Path) -> Iterator[dict[str, str]]:
    """Serves the folder `BUCKET` of `directory`, and gives the environment that reaches it."""
    (directory / BUCKET).mkdir(parents=True)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    settings = {"PATH": os.environ["PATH"], "HOME": str(directory)}
    settings |= {"MINIO_ROOT_USER": USER, "MINIO_ROOT_PASSWORD": SECRET}
    settings |= {"MINIO_BROWSER": "off", "MINIO_UPDATE": "off"}
    command = ["minio", "server", "--quiet", "--address", f"127.0.0.1:{port}", str(directory)]
    server = subprocess.Popen(command, env=settings, stdout=subprocess.DEVNULL)
    try:
        while server.poll() is None:
            with socket.socket() as client:
                if client.connect_ex(("127.0.0.1", port)) == 0:
                    break
            time.sleep(0.1)
        # It listens a moment before it serves.
        time.sleep(2)
        listener = socket.create_server(("127.0.0.1", 0), backlog=1024)
        threading.Thread(target=asyncio.run, args=[relay(listener, port)], daemon=True).start()
        yield {
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{listener.getsockname()[1]}",
            "AWS_ACCESS_KEY_ID": USER,
            "AWS_SECRET_ACCESS_KEY": SECRET,
            "AWS_REGION": "us-east-1",
            "AWS_ALLOW_HTTP": "true",
            "AWS_EC2_METADATA_DISABLED": "true",
        }
    finally:
        server.kill()
        server.wait()
