"""The one container for models: a NumPy .npz of plain arrays, with a JSON header among them."""

from __future__ import annotations

import json
import zipfile
from dataclasses import dataclass, field, fields, is_dataclass
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from numpy.typing import DTypeLike, NDArray

from active_sampling_ros.detectors.contract import Calibration, Detector, check_traits
from active_sampling_ros.errors import InputError
from active_sampling_ros.geometry.pattern import ResponsePattern
from active_sampling_ros.geometry.windows import Geometry
from active_sampling_ros.runtime.files import replacing

FORMAT = "active_sampling_ros model"
VERSION = 2  # a file of version 1 is one of version 2 with no `overhang` in its geometry
MAX_BYTES = 256 * 2**20  # unpacked
SHIPPED = Path(__file__).parents[1] / "models"


@dataclass(frozen=True)
class Model:
    """A trained detector as data. The attributes up to `calibration` become the detector's own."""

    detector: str  # the plugin's name
    label: str
    geometry: Geometry
    tau: float
    overlap: float
    pattern: ResponsePattern | None = None
    calibration: Calibration = field(default_factory=Calibration)
    credit: str = ""  # where the weights or their training data came from, and on what terms
    details: dict[str, Any] = field(default_factory=dict)  # the plugin's own JSON
    arrays: dict[str, NDArray[Any]] = field(default_factory=dict, compare=False, repr=False)

    def __post_init__(self) -> None:
        check_traits(self)
        if not (isinstance(self.credit, str) and isinstance(self.details, dict)):
            raise InputError("credit must be text, and details a mapping")
        if not self.label.isprintable():
            raise InputError(f"label must be printable text, not {self.label!r}")

    def array(self, name: str, dtype: DTypeLike, shape: tuple[int | None, ...]) -> NDArray[Any]:
        """A stored array, checked to be finite and of this type and shape (None: any length)."""
        if name not in self.arrays:
            raise InputError(f"the array {name!r} is missing")
        array = self.arrays[name]
        fits = array.ndim == len(shape) and all(
            wanted in (None, length) for wanted, length in zip(shape, array.shape, strict=True)
        )
        if array.dtype != dtype or not fits:
            raise InputError(
                f"the array {name!r} is {array.dtype} {array.shape}, not {np.dtype(dtype)} {shape}"
            )
        if not np.isfinite(array).all():
            raise InputError(f"the array {name!r} holds NaN or infinity")
        return array.copy(order="C")

    def save(self, path: str | Path) -> None:
        """Write the file whole, or leave `path` as it was. Equal models give equal bytes."""
        header = {"format": FORMAT, "version": VERSION}
        header |= {each.name: getattr(self, each.name) for each in fields(self) if each.compare}
        text = json.dumps(header, default=_as_json, allow_nan=False)
        arrays: dict[str, Any] = {**self.arrays, "header": np.frombuffer(text.encode(), np.uint8)}
        with replacing(Path(path)) as draft, open(draft, "wb") as file:
            np.savez_compressed(file, **arrays)

    @classmethod
    def load(cls, path: str | Path) -> Model:
        """Read a model file, or raise InputError with its name and what is wrong with it."""
        try:
            return cls._from_arrays(_read_arrays(Path(path).expanduser()))
        except InputError as error:
            raise InputError(f"model {path}: {error}") from error
        # zipfile, zlib, NumPy and json each have errors of their own for damaged input.
        except Exception as error:
            raise InputError(f"model {path} is damaged, or not a model: {error!r}") from error

    @classmethod
    def _from_arrays(cls, arrays: dict[str, NDArray[Any]]) -> Model:
        header = json.loads(arrays.pop("header").tobytes()) if "header" in arrays else {}
        if header.pop("format", None) != FORMAT:
            raise InputError("it is not a model of active_sampling_ros")
        if (version := header.pop("version")) not in range(1, VERSION + 1):
            raise InputError(
                f"its format is version {version!r}, and this release reads up to {VERSION};"
                " a newer file needs a newer active_sampling_ros"
            )
        header["geometry"] = Geometry(**header["geometry"])
        header["calibration"] = Calibration(**header["calibration"])
        if header["pattern"] is not None:
            header["pattern"] = ResponsePattern(**header["pattern"])
        return cls(**header, arrays=arrays)


class StoredDetector(Detector):
    """A detector that a model file describes."""

    name: ClassVar[str]  # as registered, and as its model files state it
    shipped_model: ClassVar[str]  # a file in SHIPPED, or an absolute path

    def __init__(self, model: str | Path | Model = "") -> None:
        source = "model"
        if not isinstance(model, Model):
            path = model or SHIPPED / self.shipped_model
            source, model = f"model {path}", Model.load(path)
        if model.detector != self.name:
            raise InputError(f"{source} is for the detector {model.detector!r}, not {self.name!r}")
        self.model = model
        self.label, self.geometry, self.overlap = model.label, model.geometry, model.overlap
        self.tau, self.pattern, self.calibration = model.tau, model.pattern, model.calibration
        try:
            self.unpack(model)
        except InputError as error:
            raise InputError(f"{source}: {error}") from error

    def unpack(self, model: Model) -> None:
        """Take what the kernels need from `model`, raising InputError if any of it is unsafe."""


def _read_arrays(path: Path) -> dict[str, NDArray[Any]]:
    if not path.is_file():
        raise InputError("there is no such file")
    with zipfile.ZipFile(path) as archive:
        members = archive.infolist()
        if sum(member.file_size for member in members) > MAX_BYTES:
            raise InputError(f"it unpacks to more than the limit of {MAX_BYTES // 2**20} MB")
        return {
            member.filename.removesuffix(".npy"): np.lib.format.read_array(
                archive.open(member), allow_pickle=False
            )
            for member in members
        }


def _as_json(value: Any) -> Any:
    return vars(value) if is_dataclass(value) else value.tolist()
