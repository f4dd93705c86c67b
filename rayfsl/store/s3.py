"""A store under an S3 prefix. boto3 takes the endpoint and credentials from the usual AWS settings."""

import io
import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import boto3
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError, NoCredentialsError

from rayfsl.errors import MissingFileError, StoreError
from rayfsl.store.base import Entry, Store, is_clutter

REMEDIES = {
    "NoSuchBucket": "Create the bucket, or check its name and AWS_ENDPOINT_URL.",
    "InvalidAccessKeyId": "Check AWS_ACCESS_KEY_ID.",
    "SignatureDoesNotMatch": "Check AWS_SECRET_ACCESS_KEY.",
    "AccessDenied": "Check the credentials and the bucket's policy.",
}


class S3Store(Store):
    def read(self, path: str, limit: int | None = None) -> bytes:
        with self._client("read", path) as client:
            part = {"Range": f"bytes=0-{limit - 1}"} if limit else {}
            return client.get_object(**self._address(path), **part)["Body"].read()

    def write(self, path: str, content: bytes) -> None:
        with self._client("write", path) as client:
            client.upload_fileobj(io.BytesIO(content), **self._address(path))

    def delete(self, path: str) -> None:
        with self._client("delete", path) as client:
            client.delete_object(**self._address(path))

    def stamp(self, path: str) -> str | None:
        try:
            with self._client("read", path) as client:
                return client.head_object(**self._address(path))["ETag"]
        except MissingFileError:
            return None

    def walk(self, folder: str = "") -> Iterator[Entry]:
        root, address = self._address("")["Key"], self._address(folder)
        prefix = f"{address['Key']}/".lstrip("/")
        with self._client("list", folder) as client:
            for page in client.get_paginator("list_objects_v2").paginate(Bucket=address["Bucket"], Prefix=prefix):
                for item in page.get("Contents", ()):
                    path = item["Key"][len(root) + 1 if root else 0 :]
                    if not item["Key"].endswith("/") and not any(map(is_clutter, path.split("/"))):
                        yield Entry(path, f"{item['Size']}:{item['ETag']}")

    def _address(self, path: str) -> dict[str, str]:
        bucket, _, key = self.locate(path).removeprefix("s3://").partition("/")
        return {"Bucket": bucket, "Key": key}

    @contextmanager
    def _client(self, action: str, path: str) -> Iterator[Any]:
        problem = f"Cannot {action} {self.locate(path)}"
        try:
            yield _shared_client(tuple(item for item in os.environ.items() if item[0].startswith("AWS_")))
        except ClientError as error:
            code, message = error.response["Error"]["Code"], error.response["Error"].get("Message", "")
            kind = MissingFileError if code in {"NoSuchKey", "404"} else StoreError
            raise kind(f"{problem}: {message.rstrip('.')} ({code}). {REMEDIES.get(code, '')}".strip()) from error
        except NoCredentialsError as error:
            raise StoreError(f"{problem}: no credentials. Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.") from error
        except BotoCoreError as error:
            raise StoreError(f"{problem}: {error}. Check the address and AWS_ENDPOINT_URL.") from error


@cache
def _shared_client(settings: tuple[tuple[str, str], ...]) -> Any:
    """One client for all threads. `settings` only keys the cache, so that changed variables take effect."""
    config = Config(max_pool_connections=64, connect_timeout=10, retries={"mode": "standard", "max_attempts": 4})
    return boto3.Session().client("s3", config=config)
