"""The names of a network's classes: from its metadata, from a text file beside it, or COCO's."""

from __future__ import annotations

import ast
import logging
from pathlib import Path

from active_sampling_ros.errors import InputError

MAX_LETTERS = 2**20
COCO = (
    "person,bicycle,car,motorcycle,airplane,bus,train,truck,boat,traffic light,fire hydrant,"
    "stop sign,parking meter,bench,bird,cat,dog,horse,sheep,cow,elephant,bear,zebra,giraffe,"
    "backpack,umbrella,handbag,tie,suitcase,frisbee,skis,snowboard,sports ball,kite,baseball bat,"
    "baseball glove,skateboard,surfboard,tennis racket,bottle,wine glass,cup,fork,knife,spoon,bowl,"
    "banana,apple,sandwich,orange,broccoli,carrot,hot dog,pizza,donut,cake,chair,couch,"
    "potted plant,bed,dining table,toilet,tv,laptop,mouse,remote,keyboard,cell phone,microwave,"
    "oven,toaster,sink,refrigerator,book,clock,vase,scissors,teddy bear,hair drier,toothbrush"
)


def names_in_metadata(metadata: dict[str, str]) -> list[str]:
    """Ultralytics writes a Python dictionary from index to name, and once wrote a list."""
    if not (text := metadata.get("names")):
        return []
    try:
        names = ast.literal_eval(text[:MAX_LETTERS].strip())  # reads literals, and runs nothing
        if isinstance(names, dict):
            by_index = {int(index): name for index, name in names.items()}
            names = [by_index[index] for index in range(len(by_index))]
        if isinstance(names, (list, tuple)):
            return [str(name) for name in names]
    except (ValueError, TypeError, KeyError, SyntaxError, RecursionError, MemoryError):
        pass
    raise InputError(f"the class names in its metadata are not a list from 0 up: {text[:60]!r}")


def names_without_metadata(model: Path, count: int | None) -> list[str]:
    """The names of `count` classes, or of however many if the network does not say."""
    wanted = [
        f"{stem}.{x}".lower()
        for stem in (model.stem, "classes", "labels")
        for x in ("txt", "names")
    ]
    beside = {path.name.lower(): path for path in model.parent.iterdir() if path.is_file()}
    if file := next((beside[name] for name in wanted if name in beside), None):
        names = _read(file)
        if not names or count not in (None, len(names)):
            raise InputError(
                f"it has {count or 'some'} classes, but {file} names {len(names)}; put one name"
                f" on each line of {model.with_suffix('.txt')}"
            )
        return names
    coco = COCO.split(",")
    if count is None or count == len(coco):
        return coco
    logging.getLogger(__name__).warning(
        "%s does not name its %d classes, so they are numbered. Put one name on each line of %s.",
        *(model, count, model.with_suffix(".txt")),
    )
    return [str(index) for index in range(count)]


def _read(file: Path) -> list[str]:
    try:
        with file.open(encoding="utf-8-sig") as lines:
            return [name for line in lines.read(MAX_LETTERS).splitlines() if (name := line.strip())]
    except UnicodeError as error:
        raise InputError(f"{file} is not UTF-8 text; save it as that") from error
