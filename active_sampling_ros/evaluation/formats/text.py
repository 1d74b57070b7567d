"""Text and numbers as label files hold them."""

import json
import math
import re
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from active_sampling_ros.errors import InputError
from active_sampling_ros.evaluation.labels import folded
from active_sampling_ros.runtime.extras import require

ENCODINGS = ["ascii", "utf_8", "utf_16", "cp1252"]
_YES = frozenset({"1", "1.0", "true", "yes", "y", "t"})
_NO = frozenset({"", "0", "0.0", "false", "no", "n", "f"})
_FORMULA = re.compile(r"'*\s*[=+\-@]")  # how text starts that a spreadsheet would run


def read_bytes(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error


def read_text(path: Path) -> str:
    """A text file in any of the encodings that editors and spreadsheets save."""
    decoder = require("charset_normalizer", "evaluate", "Reading labels")
    readings = decoder.from_bytes(read_bytes(path), cp_isolation=ENCODINGS, threshold=math.inf)
    # A label file is too short for the library's own ranking, which goes by language.
    text = min(readings, key=lambda reading: ENCODINGS.index(reading.encoding), default=None)
    if text is None or "\0" in str(text):
        raise InputError(f"{path}: not a text file; save it as UTF-8 text or CSV")
    return str(text)


def parse_json(text: str, path: Path) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: not valid JSON ({error})") from error


def parse_xml(text: str, path: Path) -> ElementTree.Element:
    """The tree, with its tags in lower case and without namespaces."""
    try:
        tree = ElementTree.fromstring(text)
    except ElementTree.ParseError as error:
        raise InputError(f"{path}: not valid XML ({error})") from error
    for element in tree.iter():
        element.tag = element.tag.rpartition("}")[2].lower()
    return tree


def as_cell(text: str) -> str:
    """`text`, with an apostrophe before it if a spreadsheet would take it for a formula."""
    return f"'{text}" if _FORMULA.match(text) else text


def from_cell(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell


def number(value: object, what: str, origin: str) -> float:
    """A finite number, or a message that says where it is missing."""
    text = "" if value is None else str(value).strip()
    try:
        result = float(text)
    except ValueError:
        result = math.nan
    if not math.isfinite(result):
        problem = f"is {text!r}, not a number" if text else "is missing"
        raise InputError(f"{origin}: {what} {problem}")
    return result


def flag(value: object, what: str, origin: str) -> bool:
    """Yes or no, where nothing means no."""
    text = "" if value is None else folded(str(value))
    if text not in _YES | _NO:
        raise InputError(f"{origin}: {what} is {value!r}; write 0 or 1")
    return text in _YES
