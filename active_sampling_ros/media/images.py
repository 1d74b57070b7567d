"""Image files: finding and reading them."""

import os
import re
from pathlib import Path

import cv2
import numpy as np
import PIL.Image

from active_sampling_ros.errors import InputError
from active_sampling_ros.geometry.images import Image, check_size
from active_sampling_ros.media.encodings import Scaler
from active_sampling_ros.media.headers import FILE_FORMATS, claimed_size

IMAGE_SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".bmp", ".webp", ".tif", ".tiff", ".jp2", ".avif"}
    | {".pgm", ".ppm", ".pbm", ".pnm"}
    | {".heic"}  # OpenCV cannot read it, but a phone's photos must not be passed over in silence
)
# What this tool adds to the names of the pictures that it draws. They are never taken for input.
MARKS = ANNOTATED_MARK, WHY_MARK, PLOT_MARK = ".detections", ".why", ".plot"
_EXIF_ORIENTATION = 0x112


def read_image(path: str | Path, scaler: Scaler | None = None) -> Image:
    """Read uint8 BGR (H, W, 3) or grey (H, W): upright by its EXIF tag, and without alpha.

    The 16-bit frames of one sequence share a `scaler`.
    """
    try:
        # cv2.imread cannot open every non-ASCII path, and does not say why it failed.
        return (scaler or Scaler())(_decoded(Path(path).read_bytes()))
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    except cv2.error as error:
        raise InputError(f"{path}: OpenCV cannot decode this image ({error.err})") from error
    except InputError as error:
        raise InputError(f"{path}: {error}") from error


def _decoded(data: bytes) -> np.ndarray:
    if not data:
        raise InputError("the file is empty")
    check_size(*claimed_size(data, FILE_FORMATS))
    image = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_ANYCOLOR | cv2.IMREAD_ANYDEPTH)
    if image is None:
        raise InputError("not an image that OpenCV can read, or a damaged one")
    if image.dtype not in (np.uint8, np.uint16):
        raise InputError(f"its pixels are {image.dtype}; save it with 8 or 16 bits")
    return image


def is_turned(path: Path) -> bool:
    """Whether an image, which has been read before, is shown otherwise than it is stored."""
    try:
        with PIL.Image.open(path) as picture:
            return picture.getexif().get(_EXIF_ORIENTATION, 1) > 1
    except (OSError, ValueError, TypeError, SyntaxError):
        return False


def list_files(folder: Path, suffixes: frozenset[str]) -> list[Path]:
    """The files of these kinds in and below `folder`, with frame2 before frame10.

    Hidden files are left out, such as the `._name.jpg` that macOS leaves in archives. A link
    to a folder is followed, unless that would list a folder twice.
    """
    files: list[Path] = []
    trees = [folder.resolve()]

    def is_new(path: Path) -> bool:
        if path.is_symlink():
            target = path.resolve()
            if any(target.is_relative_to(tree) or tree.is_relative_to(target) for tree in trees):
                return False
            trees.append(target)
        return True

    for parent, folders, names in os.walk(folder, followlinks=True):
        folders[:] = [x for x in sorted(folders) if x[0] != "." and is_new(Path(parent, x))]
        paths = (Path(parent, name) for name in names if name[0] != ".")
        files += [path for path in paths if path.suffix.lower() in suffixes]
    return sorted(files, key=natural_order)


def list_images(path: str | Path) -> list[Path]:
    """The images in and below a folder, or the one image that `path` names."""
    path = Path(path)
    if path.is_file():
        return [path]
    if not path.is_dir():
        raise InputError(f"{path}: no such file or folder")
    files = list_files(path, IMAGE_SUFFIXES)
    images = [file for file in files if not file.stem.endswith(MARKS)]
    if not images:
        raise InputError(f"{path}: no images in this folder (a video or a bag is named by itself)")
    return images


def natural_order(path: Path) -> tuple[list[str | int], Path]:
    """A key that sorts frame2 before frame10."""
    pieces = re.split(r"([0-9]+)", path.as_posix())
    return [int(piece) if i % 2 else piece for i, piece in enumerate(pieces)], path
