"""A real S3 server on loopback: MinIO, or moto's where MinIO is not installed."""

import os
import shutil
import socket
import subprocess
import sys
import time
import warnings
from contextlib import contextmanager

import boto3
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

KEY, SECRET = "testkey", "testsecret123"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextmanager
def s3_server(folder, bucket):
    """Yields the environment variables that point a client at the server, which has one empty bucket."""
    port = free_port()
    if shutil.which("minio"):
        command = ["minio", "server", str(folder), "--address", f"127.0.0.1:{port}", "--quiet"]
    elif os.environ.get("CI"):
        raise RuntimeError("CI needs MinIO: install conda-forge's minio-server.")
    else:
        warnings.warn("MinIO is not installed, so moto's server stands in for it.", stacklevel=1)
        command = [sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", str(port)]
    settings = {"MINIO_ROOT_USER": KEY, "MINIO_ROOT_PASSWORD": SECRET}
    settings |= dict.fromkeys(["MINIO_BROWSER", "MINIO_UPDATE", "MINIO_CALLHOME_ENABLE"], "off")
    endpoint = f"http://127.0.0.1:{port}"
    client = boto3.Session(KEY, SECRET, region_name="us-east-1").client(
        "s3", endpoint_url=endpoint, config=Config(retries={"max_attempts": 0})
    )
    server = subprocess.Popen(command, env=os.environ | settings, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    try:
        for attempts_left in reversed(range(300)):
            try:
                client.create_bucket(Bucket=bucket)
                break
            except (BotoCoreError, ClientError):
                if not attempts_left:
                    raise
                time.sleep(0.2)
        yield {
            "AWS_ENDPOINT_URL": endpoint,
            "AWS_ACCESS_KEY_ID": KEY,
            "AWS_SECRET_ACCESS_KEY": SECRET,
            "AWS_REGION": "us-east-1",
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
        }
    finally:
        server.kill()
        server.wait()
