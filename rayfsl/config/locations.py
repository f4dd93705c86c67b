"""Places that the user names: folders, S3 prefixes and named datasets."""

import os
import re
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, model_validator

from rayfsl.config.base import Settings


def is_s3(location: str) -> bool:
    return location.startswith("s3://")


def resolve_location(location: Any, root: str | None = None) -> str:
    """An absolute form, which means the same in every worker. A relative path is taken under `root`."""
    if not isinstance(location, str | int | os.PathLike) or not (text := str(location)).strip():
        raise ValueError("expected a folder or an s3:// prefix")
    if is_s3(text):
        if not text.removeprefix("s3://").partition("/")[0]:
            raise ValueError(f"{text} names no bucket")
        return text.rstrip("/")
    if re.match(r"\w+://", text):
        raise ValueError(f"{text} is neither a folder nor an s3:// prefix")
    path = Path(os.path.expanduser(text))  # noqa: PTH111 (Path raises on an unknown user)
    if root is not None and not path.is_absolute():
        return resolve_location(f"{root}/{path.as_posix()}")
    return os.path.abspath(path)  # noqa: PTH100 (a link keeps its own name)


Location = Annotated[str, BeforeValidator(lambda location: resolve_location(location))]


class Dataset(Settings):
    """Written as `PATH`, `NAME=PATH`, or in full in a configuration file."""

    name: str
    location: Location
    classes: tuple[str, ...] | None = Field(None, min_length=1)  # only these

    @model_validator(mode="before")
    @classmethod
    def _from_text(cls, value: Any) -> Any:
        return parse_dataset(value, None)


def parse_dataset(value: Any, root: str | None) -> Any:
    if isinstance(value, Dataset):
        return value
    if isinstance(value, dict):
        if "location" not in value:
            raise ValueError("a dataset that is written in full needs its `location`")
        location = resolve_location(value["location"], root)
        return {"name": location.rpartition("/")[2]} | value | {"location": location}
    name, location = None, value
    if isinstance(value, str) and (named := re.fullmatch(r"([^=/]+)=(.*)", value)) and not Path(value).exists():
        name, location = named.groups()
    location = resolve_location(location, root)
    return {"name": name or location.rpartition("/")[2], "location": location}
