"""Pictures that come as rows of an array: in a `.npy` file, or in a pickle, none of whose code is run."""

import io
import math
import pickle
import threading
from functools import lru_cache
from typing import Any

import numpy as np

from rayfsl.config.locations import is_s3
from rayfsl.errors import MissingFileError, RayfslError, describe
from rayfsl.store import split_location

ALLOWED = {
    *(f"numpy.{name}" for name in ("ndarray", "dtype")),
    *(f"numpy._core.{name}" for name in ("multiarray._reconstruct", "multiarray.scalar", "numeric._frombuffer")),
    *("_codecs.encode", "collections.OrderedDict", "collections.defaultdict", "builtins.list"),
}
CIFAR_ROW = 3 * 32 * 32
_LOADING = threading.Lock()  # a pickle may take a gigabyte, so threads must not each load it


class _DataUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        module = module.replace("numpy.core", "numpy._core").replace("__builtin__", "builtins")
        if f"{module}.{name}" not in ALLOWED:
            raise pickle.UnpicklingError(f"it asks to run {module}.{name}, and only arrays and plain values are loaded")
        return super().find_class(module, name)


def read_pickle(location: str) -> dict[str, Any]:
    store, name = split_location(location)
    content = store.read(name)
    try:
        saved = _DataUnpickler(io.BytesIO(content), encoding="latin1").load()
        return {key.decode() if isinstance(key, bytes) else key: value for key, value in saved.items()}
    except Exception as error:  # the unpickler raises many types
        raise RayfslError(f"Cannot load {location}. ({describe(error)})") from error


def picture_array(location: str, version: str) -> np.ndarray:
    """uint8 [n, height, width] or [n, height, width, 3]."""
    with _LOADING:
        return (_mapped if location.endswith(".npy") else _unpickled)(location, version)


@lru_cache(maxsize=400)
def _mapped(location: str, version: str) -> np.ndarray:
    if is_s3(location):
        raise RayfslError(f"{location} is memory-mapped, so it must be on a disk that every worker sees.")
    try:
        return _as_pictures(np.load(location, mmap_mode="r"), location)
    except FileNotFoundError as error:
        raise MissingFileError(f"Cannot read {location}: {error.strerror}.") from error
    except (OSError, ValueError, EOFError) as error:
        raise RayfslError(f"Cannot load {location}. ({describe(error)})") from error


@lru_cache(maxsize=2)
def _unpickled(location: str, version: str) -> np.ndarray:
    saved = read_pickle(location)
    return _as_pictures(np.asarray(saved.get("data", saved.get("image_data"))), location)


def _as_pictures(array: np.ndarray, location: str) -> np.ndarray:
    if array.dtype == np.uint8 and array.ndim == 4 and array.shape[3] == 3:
        return array
    if array.dtype == np.uint8 and array.ndim == 2:
        if array.shape[1] == CIFAR_ROW:
            return array.reshape(-1, 3, 32, 32).transpose(0, 2, 3, 1)
        if (side := math.isqrt(array.shape[1])) ** 2 == array.shape[1]:
            return array.reshape(-1, side, side)
    raise RayfslError(f"{location} should hold uint8 pictures, but has {array.dtype} of the shape {array.shape}.")
