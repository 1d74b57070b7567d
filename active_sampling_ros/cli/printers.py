"""Printing each frame's boxes as soon as they are found."""

import json
from collections.abc import Sequence
from typing import Any

from active_sampling_ros import Found
from active_sampling_ros.cli.console import emit, printable
from active_sampling_ros.geometry.images import Image
from active_sampling_ros.media import Picture, Source


class TablePrinter:
    """A row for each box, as soon as it is found."""

    def __init__(self, sources: list[Source], track: bool | None, labels: Sequence[str]) -> None:
        sequences = any(source.is_sequence for source in sources)
        files = [
            file for s in sources for file in ([s.name] if s.is_sequence else map(str, s.files))
        ]
        width = max(len(printable(name)) for name in [*files, "source"])
        frame = "{frame:>5}  " if sequences else ""
        identity = "{id:>4}  " if (sequences if track is None else track) else ""
        self._row = (
            f"{{source:<{width}}}  {frame}{identity}{{label:<{max(8, *map(len, labels))}}}"
            "  {score:>5}  {0:>5}  {1:>5}  {2:>5}  {3:>5}"
        )
        names = {name: name for name in ("source", "frame", "id", "label", "score")}
        emit(self._row.format("xmin", "ymin", "xmax", "ymax", **names))

    def add(self, picture: Picture, image: Image, found: Found) -> None:
        for row, box in enumerate(found.boxes):
            cells = {
                "source": printable(picture.name),
                "frame": "-" if picture.index is None else picture.index,
                "id": found.ids[row],
                "label": printable(found.labels[row]),
                "score": f"{found.scores[row]:.3f}",
            }
            emit(self._row.format(*(f"{edge:.0f}" for edge in box), **cells))

    def close(self) -> None:
        pass


class JsonPrinter:
    """One array with a line for each frame. It is closed even if the command is stopped."""

    def __init__(self) -> None:
        self._lead = "["

    def add(self, picture: Picture, image: Image, found: Found) -> None:
        record = {
            "source": picture.name,
            "frame": picture.index,
            "time": picture.time,
            "width": image.shape[1],
            "height": image.shape[0],
            "windows": found.windows,
            "cut_short": found.cut_short,
            "detections": [_described(found, row) for row in range(len(found.boxes))],
        }
        emit(self._lead + json.dumps(record))
        self._lead = ","

    def close(self) -> None:
        emit("[]" if self._lead == "[" else "]")


def _described(found: Found, row: int) -> dict[str, Any]:
    detection = {
        "label": found.labels[row],
        "score": float(found.scores[row]),
        "box": found.boxes[row].round(2).tolist(),
        "id": int(found.ids[row]),
        "truncated": bool(found.truncated[row]),
    }
    if source := found.position_sources[row]:
        detection |= {"position": found.positions[row].round(3).tolist(), "position_source": source}
    return detection
