"""Networks that are asked for by name, and downloaded once into the user's cache."""

from __future__ import annotations

import hashlib
import logging
import os
from pathlib import Path
from typing import NamedTuple

from active_sampling_ros.errors import InputError
from active_sampling_ros.runtime.files import replacing

TIMEOUT_SECONDS = 20


class Download(NamedTuple):
    address: str
    size: int
    sha256: str


DOWNLOADS = {
    # Ge, Liu, Wang, Li and Sun, 2021. Apache-2.0.
    "yolox-nano": Download(
        "https://github.com/Megvii-BaseDetection/YOLOX/releases/download/0.1.1rc0/yolox_nano.onnx",
        3_659_407,
        "c789161ed43c8269fcd4e67c67eeeb4e80c622da2eb296a20bc6007bd18a0b7d",
    )
}


def cached(name: str) -> Path:
    """The file of the network `name`, which is downloaded if the cache lacks it."""
    from http.client import HTTPException  # these take a while to import, and are seldom needed
    from urllib.request import urlopen

    download = DOWNLOADS[name]
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "active_sampling_ros")
    path = cache / download.address.rpartition("/")[2]
    try:
        if not path.exists():
            logging.getLogger(__name__).warning("Downloading %s to %s", download.address, path)
            with urlopen(download.address, timeout=TIMEOUT_SECONDS) as response:
                data = response.read(download.size + 1)
            if not _is_right(data, download):
                raise OSError("what came is cut short or has the wrong SHA-256 hash")
            cache.mkdir(parents=True, exist_ok=True)
            with replacing(path) as draft:
                draft.write_bytes(data)
        elif not _is_right(path.read_bytes(), download):
            raise InputError(
                f"{path} is not the file that {name} names: its SHA-256 hash differs. Delete it to"
                " download it again, or give its path as the model to use it as it is"
            )
    except (OSError, HTTPException) as error:
        raise InputError(
            f"cannot download {name}: {error}. Fetch {download.address} on another machine,"
            f" and put it at {path}"
        ) from error
    return path


def _is_right(data: bytes, download: Download) -> bool:
    return hashlib.sha256(data).hexdigest() == download.sha256
