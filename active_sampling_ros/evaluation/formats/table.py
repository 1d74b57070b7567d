"""CSV files of boxes or points. A table is read only when its columns are understood."""

from __future__ import annotations

import csv
from contextlib import suppress
from pathlib import Path, PureWindowsPath

from active_sampling_ros.errors import InputError
from active_sampling_ros.evaluation.formats import columns
from active_sampling_ros.evaluation.formats.collector import (
    LARGEST_SHARE,
    ROUNDING,
    Collector,
    from_centre,
)
from active_sampling_ros.evaluation.formats.columns import ACROSS, DOWN, PIXELS, Column
from active_sampling_ros.evaluation.formats.rows import (
    Row,
    coordinate,
    decimal_mark,
    find_header,
    read_sheet,
)
from active_sampling_ros.evaluation.formats.text import flag, number, read_text
from active_sampling_ros.evaluation.labels import NO_TRACK, Label, folded
from active_sampling_ros.geometry.boxes import Box
from active_sampling_ros.media.images import IMAGE_SUFFIXES

CORNERS = ("xmin", "ymin", "xmax", "ymax")
CORNER_AND_SIZE = ("xmin", "ymin", "box_width", "box_height")
CENTRE_AND_SIZE = ("cx", "cy", "box_width", "box_height")
LAYOUTS = (CORNERS, CORNER_AND_SIZE, CENTRE_AND_SIZE, ("x", "y"), ("cx", "cy"))
SIZES = ("width", "height", "image_width", "image_height")
FLAGS = ("ignore", "crowd")


def is_table(text: str) -> bool:
    """Whether text that lies among labels has the header of a table of them."""
    with suppress(csv.Error):
        if found := find_header(text):
            return any(column.role in ACROSS for column in columns.columns_of(found[1]))
    return False


def read_table(path: Path, collector: Collector) -> None:
    """One row for each object. A row with no coordinates names an image with no objects."""
    collector.begin(path)
    if (text := read_text(path)).strip():
        _Table(path, text, collector).read()


class _Table:
    def __init__(self, path: Path, text: str, collector: Collector) -> None:
        self._path, self._collector = path, collector
        separator, self._columns, self._rows = read_sheet(text, path)
        self._roles = self._assign_roles()
        self._layout = self._choose_layout()
        self._measures = [role for role in self._roles if role in (*ACROSS, *DOWN)]
        self._sizes = [role for role in SIZES if role in self._roles]
        self._flags = [column for column in self._columns if column.role in FLAGS]
        places = [self._roles[role].place for role in (*self._measures, *self._sizes)]
        self._mark = decimal_mark((row.cells[x] for row in self._rows for x in places), separator)
        self._units = {
            role: columns.unit_of(column.unit, f"{path}: {column.heading!r}")
            for role, column in self._roles.items()
            if role in self._measures and column.unit
        }
        self._usual_unit = self._unstated_unit()
        self._check_leftovers()

    def read(self) -> None:
        collector, is_named = self._collector, any(self._cell(x, "label") for x in self._rows)
        for row in self._rows:
            if not any(self._cell(row, role) for role in self._layout):
                self._image(row)
                continue
            if not (name := self._cell(row, "label")) and is_named:
                raise InputError(f"{row.origin}: the label is missing")
            with collector.reading(name):
                image = self._image(row)
                track = int(number(self._cell(row, "track") or NO_TRACK, "track", row.origin))
                flags = [
                    x.role for x in self._flags if flag(row.cells[x.place], x.heading, row.origin)
                ]
                box = self._box(row, image)
                label = Label(name, box, track, bool(flags), "crowd" in flags, row.origin)
                collector.add(image, label, is_point=len(self._layout) == 2)

    def _image(self, row: Row) -> Path:
        if not (name := self._cell(row, "image")):
            raise InputError(f"{row.origin}: the image's name is missing")
        return self._collector.image(name, row.origin)

    def _assign_roles(self) -> dict[str, Column]:
        roles: dict[str, Column] = {}
        for column in filter(lambda column: column.role, self._columns):
            first = roles.setdefault(column.role, column)
            if column is not first and column.role not in ("kind", "ignore"):
                self._check_agreement(first, column)

        def recast(old: tuple[str, ...], new: tuple[str, ...]) -> None:
            if set(old) <= set(roles) and not set(new) & set(roles):
                roles.update({to: roles.pop(role) for role, to in zip(old, new, strict=True)})

        if "label" not in roles:
            for rival in (x for x in self._columns if x.role == "kind"):
                self._check_agreement(roles["kind"], rival)
        recast(("kind",), ("label",))
        roles.pop("kind", None)  # beside a class, it is left over
        recast(("number",), ("label",))
        if "number" in roles:
            self._check_agreement(roles["label"], roles["number"])
        if "xmax" in roles:
            recast(("x", "y"), ("xmin", "ymin"))
        else:
            recast(("width", "height"), ("box_width", "box_height"))
        if "image" not in roles:
            raise InputError(f"{self._path}: no column names the image; call one `image`")
        return roles

    def _check_agreement(self, first: Column, second: Column) -> None:
        """Two columns of one role must tell the same, though a class may be a name or a number."""
        partners: dict[str, str] = {}
        for row in self._rows:
            one, other = (folded(row.cells[column.place]) for column in (first, second))
            if first.role == "image":
                names = [PureWindowsPath(cell) for cell in (one, other)]
                are_files = all(name.suffix in IMAGE_SUFFIXES for name in names)
                agree = not are_files or names[0].name == names[1].name
            elif first.role in ("label", "kind") and one.isdecimal() != other.isdecimal():
                agree = (
                    partners.setdefault(one, other) == other
                    and partners.setdefault(other, one) == one
                )
            else:
                agree = one == other
            if not agree and one and other:
                raise InputError(
                    f"{row.origin}: the columns {first.heading!r} and {second.heading!r} disagree,"
                    f" with {one!r} and {other!r}; delete the wrong one"
                )

    def _choose_layout(self) -> tuple[str, ...]:
        roles = set(self._roles)
        layout = next((names for names in LAYOUTS if set(names) <= roles), None)
        if layout is None:
            headings = ",".join(column.heading for column in sorted(self._columns))
            raise InputError(
                f"{self._path}: the header needs xmin,ymin,xmax,ymax for boxes or x,y for points, "
                f"but has only {headings}"
            )
        extra = [
            self._roles[x].heading for x in (*ACROSS, *DOWN, *SIZES[:2]) if x in roles - set(layout)
        ]
        if len(layout) == 2 and extra:
            x, y = (self._roles[role].heading for role in layout)
            raise InputError(
                f"{self._path}: with {' and '.join(extra)}, {x} and {y} could be a box's corner or"
                " its centre; use the headings xmin,ymin or cx,cy, with width,height"
            )
        return layout

    def _unstated_unit(self) -> float:
        """For columns that state none: pixels beside pixels, or else what the values allow."""
        units = set(self._units.values())
        unstated = [role for role in self._layout if role not in self._units]
        if not unstated or units == {PIXELS}:
            return PIXELS
        if columns.PERCENT in units:
            raise InputError(
                f"{self._path}: {self._roles[unstated[0]].heading!r} could be in pixels, or in"
                " percent as other columns are; add (px) or (%) to each heading"
            )
        largest = 0.0
        for row in self._rows:
            with suppress(InputError):  # it is named when its row is read
                largest = max(largest, *(self._number(row, role) for role in unstated))
            if largest > LARGEST_SHARE:
                return PIXELS
        return columns.SHARES if largest else PIXELS

    def _check_leftovers(self) -> None:
        # A `type` that is the same in every row may well be the shape's.
        named = self._roles.get("label")
        has_class = named is not None and (named.role != "kind" or len(self._values(named)) > 1)
        is_points = len(self._layout) == 2
        passed_over = []
        for column in sorted(self._columns):
            if column in self._roles.values() or column.role not in ("", "kind"):
                continue
            values = self._values(column)
            if doubt := columns.doubt_about(column, values, has_class, is_points):
                raise InputError(
                    f"{self._path}: the column {column.heading!r} is not understood, and {doubt};"
                    " give it a known heading, or delete it"
                )
            passed_over += [column.heading] if values and column.heading else []
        if passed_over:
            self._collector.note(f"Columns passed over: {', '.join(passed_over)}.")

    def _box(self, row: Row, image: Path) -> Box:
        filled = [x for x in self._measures if x in self._layout or self._cell(row, x)]
        values = {role: self._pixels(row, role, image) for role in filled}
        x, y, *rest = (values[role] for role in self._layout)
        if self._layout == CENTRE_AND_SIZE:
            box = from_centre(x, y, *rest)
        elif self._layout == CORNER_AND_SIZE:
            box = (x, y, x + rest[0], y + rest[1])
        else:
            box = (x, y, rest[0], rest[1]) if rest else (x, y, x, y)
        if len(values) > len(self._layout):
            self._check_redundant(row, box, values)
        if self._sizes:
            self._state_size(row, image, box)
        return box

    def _check_redundant(self, row: Row, box: Box, values: dict[str, float]) -> None:
        """A size or a centre beside the corners must be theirs."""
        for roles, low, high in ((ACROSS, box[0], box[2]), (DOWN, box[1], box[3])):
            middle = (low + high) / 2
            allowed = ([low], [high], [middle], [low, middle], [high - low])
            for role, expected in zip(roles, allowed, strict=True):
                if role in values and min(abs(values[role] - x) for x in expected) > ROUNDING:
                    used = ",".join(self._roles[x].heading for x in self._layout)
                    raise InputError(
                        f"{row.origin}: {self._roles[role].heading} is {values[role]:g}, but {used}"
                        f" make it {expected[0]:g}; delete the wrong columns"
                    )

    def _state_size(self, row: Row, image: Path, box: Box) -> None:
        """A plain width and height beside a whole box are the box's again, or else the image's."""
        sides = box[2] - box[0], box[3] - box[1]
        for roles in (SIZES[:2], SIZES[2:]):
            stated = {axis: role for axis, role in enumerate(roles) if self._cell(row, role)}
            size = {axis: self._number(row, role) for axis, role in stated.items()}
            is_of_box = roles == SIZES[:2] and all(
                x <= LARGEST_SHARE or abs(x - sides[axis]) <= ROUNDING for axis, x in size.items()
            )
            if size and not is_of_box:
                if len(size) == 1:
                    size = dict(enumerate(self._collector.size_of(image))) | size
                headings = " and ".join(self._roles[role].heading for role in stated.values())
                self._collector.state_size(image, size[0], size[1], f"{row.origin} ({headings})")

    def _pixels(self, row: Row, role: str, image: Path) -> float:
        place, heading, *_ = self._roles[role]
        unit = columns.PERCENT if row.cells[place].endswith("%") else self._units.get(role)
        if of_row := self._cell(row, "unit"):
            own, unit = unit, columns.unit_of(of_row, f"{row.origin}: {heading}")
            if own not in (None, unit):
                raise InputError(f"{row.origin}: {heading} and the row's unit disagree")
        unit = self._usual_unit if unit is None else unit
        value = coordinate(row.cells[place], self._mark, heading, row.origin)
        return (
            value if unit == PIXELS else value * unit * self._collector.size_of(image)[role in DOWN]
        )

    def _values(self, column: Column) -> set[str]:
        return set(map(folded, {row.cells[column.place] for row in self._rows})) - {""}

    def _number(self, row: Row, role: str) -> float:
        return coordinate(self._cell(row, role), self._mark, self._roles[role].heading, row.origin)

    def _cell(self, row: Row, role: str) -> str:
        return row.cells[self._roles[role].place] if role in self._roles else ""
