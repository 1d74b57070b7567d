"""Writing a file whole, or not at all."""

from __future__ import annotations

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from active_sampling_ros.errors import InputError


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a hidden draft to write, which then takes the place of `path`.

    After any error `path` is as it was. An OSError becomes an InputError that names it.
    """
    target = Path(os.path.realpath(path))
    # Encoders choose a format by the suffix.
    draft = target.with_name(f".{path.stem[:40]}.{uuid.uuid4().hex[:8]}.partial{path.suffix}")
    try:
        if target.exists() and not target.is_file():
            yield path  # a device or a pipe, which must stay one
            return
        yield draft
        with draft.open("rb+") as file:
            os.fsync(file.fileno())  # some file systems tell of a full disk only now
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror or error}") from error
    finally:
        if os.path.lexists(draft):
            draft.unlink()
