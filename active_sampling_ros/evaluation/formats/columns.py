"""What a table's headings mean. One that is left over, and could change that, is refused."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple

from active_sampling_ros.errors import InputError
from active_sampling_ros.evaluation.labels import folded

# Each role's spellings, without case, spaces or punctuation. The earlier one wins.
SPELLINGS = {
    "image": "image imagename imagepath imagefile imagefilename filename filepath file path img"
    " imgname imgpath picture photo imageid frame frameid",
    "label": "label labelname classname classlabel class categoryname category",
    "kind": "type objecttype objectclass objectname object cls tag kind name",
    "number": "classid labelid categoryid",
    "xmin": "xmin minx left xleft xtl topleftx x0",
    "ymin": "ymin miny top ytop ytl toplefty y0",
    "xmax": "xmax maxx right xright xbr bottomrightx x2",
    "ymax": "ymax maxy bottom ybottom ybr bottomrighty y2",
    "cx": "cx xc xcenter xcentre centerx centrex",
    "cy": "cy yc ycenter ycentre centery centrey",
    "x": "x",
    "y": "y",
    "box_width": "w",
    "box_height": "h",
    "width": "width",  # of the box or of the image
    "height": "height",
    "image_width": "imagewidth imgwidth imagew imgw framewidth originalwidth origwidth"
    " sourcewidth photowidth picturewidth",
    "image_height": "imageheight imgheight imageh imgh frameheight originalheight origheight"
    " sourceheight photoheight pictureheight",
    "unit": "unit units",
    "track": "track trackid",
    "ignore": "ignore ignored difficult",
    "crowd": "iscrowd crowd isgroupof",
}
ROLES = {spelling: role for role, words in SPELLINGS.items() for spelling in words.split()}
ACROSS, DOWN = ("xmin", "xmax", "cx", "x", "box_width"), ("ymin", "ymax", "cy", "y", "box_height")

PIXELS, SHARES, PERCENT = 0.0, 1.0, 0.01  # what a value of 1 is, as a share of the image
UNITS = {
    **dict.fromkeys(("px", "pix", "pixel", "pixels", "abs", "absolute"), PIXELS),
    **dict.fromkeys(
        ("norm", "normalized", "normalised", "rel", "relative", "share", "fraction", "01"), SHARES
    ),
    **dict.fromkeys(("%", "pct", "percent", "percentage"), PERCENT),
}

_BOX_WORD = re.compile(r"^(boundingbox|bndbox|bbox|box|bb|rect)(?=.)")
_HARMLESS = re.compile(
    r"(unnamed\d*|index|row|no|(annotation|object|box)?id|score|conf(idence)?|prob(ability)?|area"
    r"|(is)?(occluded|truncated)|visib(le|ility)|pose|notes?|comments?|remarks?|source|split"
    r"|annotator|author|date|time(stamp)?|created(at)?|updated(at)?|url)"
)
_GEOMETRIC = re.compile(
    r"[xy](\d|end|start|offset|size)|(offset|end|start|size)[xy]|d[xy]|rot(ation)?|angle|theta"
    r"|(rotation|angle)(deg|rad).*|scale.*|zoom|normali[sz]ed|origin|anchor|(box|bbox|coord.*)?format"
    r"|outside|deleted"
)
# Such as 40, 40px, 40x80 or [40, 80].
_NUMBERS = re.compile(r"[(\[]?[-+]?[\d.]([\d.,;x\N{MULTIPLICATION SIGN}% ]|e[-+]?\d|px)*[)\]]?")


class Column(NamedTuple):
    place: int
    heading: str  # as written
    word: str  # without its case, punctuation and unit
    unit: str
    role: str  # empty if it is not known


def columns_of(header: Sequence[str]) -> list[Column]:
    """Each heading's role, the better spellings first."""
    parsed = [_word_and_unit(heading) for heading in header]
    # x1 follows x0, or else comes before x2.
    corner = "max" if any(word.endswith("x0") for word, _ in parsed) else "min"
    roles = {**ROLES, "x1": f"x{corner}", "y1": f"y{corner}"}
    if not any(roles.get(word) == "image" for word, _ in parsed):
        roles["name"] = "image"
    # A box's own x and y are its corner, as in COCO and makesense.ai.
    of_box = {"x": "xmin", "y": "ymin", "width": "box_width", "height": "box_height"}
    columns = []
    for place, (heading, (word, unit)) in enumerate(zip(header, parsed, strict=True)):
        role = roles.get(word, "")
        if not role and (bare := roles.get(_BOX_WORD.sub("", word), "")):
            role = of_box.get(bare, bare)
        columns.append(Column(place, heading, word, unit, role))
    ranks = {spelling: rank for rank, spelling in enumerate(ROLES)}
    return sorted(columns, key=lambda column: ranks.get(column.word, len(ranks)))


def unit_of(text: str, what: str) -> float:
    """PIXELS, SHARES or PERCENT."""
    if (word := re.sub(r"[^\w%]", "", folded(text))) not in UNITS:
        raise InputError(f"{what} is in {text!r}; give pixels (px), shares (norm) or percent (%)")
    return UNITS[word]


def doubt_about(column: Column, values: set[str], has_class: bool, is_points: bool) -> str | None:
    """How a column with no role, and these values, could change what the table means."""
    are_numbers = all(map(_NUMBERS.fullmatch, values))
    is_row_number = are_numbers and not (column.word or column.place)
    if not values or is_row_number or _HARMLESS.fullmatch(column.word):
        return None
    if not are_numbers and all(UNITS.get(value) for value in values):
        return "could be the unit"
    are_zero = all(re.fullmatch(r"-?0*[.,]?0*|false|no", value) for value in values)
    if _GEOMETRIC.fullmatch(_BOX_WORD.sub("", column.word)) and not are_zero:
        return "could move, turn or resize each box"
    if is_points and are_numbers and not are_zero:
        return "could be a size or a second corner, which would make these points boxes"
    if not has_class and len(values) > 1:
        return "could be the class"
    return None


def _word_and_unit(heading: str) -> tuple[str, str]:
    text = folded(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", heading))
    bracketed = re.search(r"[(\[](.*)[)\]]", text)
    words = re.findall(r"%|[^\W_]+", re.sub(r"[(\[].*[)\]]", " ", text))
    units = [word for word in words if word in UNITS] if len(words) > 1 else []
    unit = bracketed[1].strip() if bracketed else "".join(units[:1])
    return "".join(word for word in words if word not in units), unit
