"""A table's header, rows and numbers, as programs write them and as spreadsheets save them."""

from __future__ import annotations

import csv
import io
import itertools
import re
import unicodedata
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from active_sampling_ros.errors import InputError
from active_sampling_ros.evaluation.formats.columns import Column, columns_of
from active_sampling_ros.evaluation.formats.text import from_cell, number

SEPARATORS = ",;\t|"
MOST_ROWS_ABOVE_HEADER = 50

_DECIMALS = re.compile(r"\d([.,])\d+$")
_THOUSANDS = re.compile(r"[-+]?[1-9]\d?[.,]\d{3}")  # no image is 100,000 px wide
_WRITTEN_NUMBER = re.compile(r"(?P<whole>[-+]?(\d+?|\d{1,3}[.,'\s]\d{3}))([.,](?P<decimals>\d+))?")


class Row(NamedTuple):
    origin: str
    cells: list[str]


class Sheet(NamedTuple):
    separator: str
    columns: list[Column]
    rows: list[Row]


def find_header(text: str) -> tuple[str, list[str], Iterator[tuple[int, list[str]]]] | None:
    """The separator, which the header tells, the header, and the lines below it."""
    for separator in SEPARATORS:
        lines = _lines(text, separator)
        for _, header in itertools.islice(lines, MOST_ROWS_ABOVE_HEADER):
            roles = {column.role for column in columns_of(header)} - {""}
            if len(header) > 2 and len(roles) > 1 + ("image" not in roles):
                return separator, header, lines
    return None


def read_sheet(text: str, path: Path) -> Sheet:
    try:
        if not (found := find_header(text)):
            raise InputError(
                f"{path}: no header row; it needs the columns image,label,xmin,ymin,xmax,ymax "
                "or image,label,x,y"
            )
        separator, header, lines = found
        return Sheet(separator, columns_of(header), list(_rows(lines, header, path)))
    except csv.Error as error:
        raise InputError(f"{path}: not a CSV file ({error})") from error


def _lines(text: str, separator: str) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=separator, skipinitialspace=True)
    for cells in reader:
        if stripped := [from_cell(cell.strip()) for cell in cells]:
            yield reader.line_num, stripped


def _rows(lines: Iterator[tuple[int, list[str]]], header: list[str], path: Path) -> Iterator[Row]:
    for line, cells in lines:
        is_comment = cells[0].startswith("#") and len(cells) < len(header)
        if not any(cells) or cells == header or is_comment:
            continue
        origin = f"{path}, line {line}"
        if any(cells[len(header) :]):
            raise InputError(f"{origin}: {len(cells)} values under {len(header)} headings")
        yield Row(origin, cells + [""] * (len(header) - len(cells)))


def decimal_mark(cells: Iterable[str], separator: str) -> str:
    """The file's decimal mark, or nothing if no number tells. 1,234 could hold either."""
    cells = {_plain(cell) for cell in set(cells) if not cell.isdecimal()}
    telling = (cell for cell in cells if not _THOUSANDS.fullmatch(cell))
    marks = {found[1] for found in map(_DECIMALS.search, telling) if found}
    if not marks and separator == "," and not any("," in cell for cell in cells):
        return "."
    return marks.pop() if len(marks) == 1 else ""


def _plain(cell: str) -> str:
    return unicodedata.normalize("NFKC", cell).replace("\N{MINUS SIGN}", "-").rstrip("% ")


def coordinate(cell: str, mark: str, what: str, origin: str) -> float:
    if cell.replace(".", "", mark == ".").isdecimal():  # as nearly all are written
        return number(cell, what, origin)
    cell = _plain(cell)
    if _THOUSANDS.fullmatch(cell):
        if not mark:
            raise InputError(
                f"{origin}: {what} is {cell!r}, which could hold a decimal mark or a thousands "
                "separator; write numbers as 1234.5"
            )
        cell = cell if cell[-4] == mark else cell[:-4] + cell[-3:]
    if parts := _WRITTEN_NUMBER.fullmatch(cell):
        cell = re.sub(r"[.,'\s]", "", parts["whole"]) + "." + (parts["decimals"] or "")
    return number(cell, what, origin)
