"""Fresh examples for each stage of boosting: views of the objects, and the background's hard part.

Nearly all of the background soon adds nothing to the loss. So its locations are drawn in proportion
to what they add, and each counts for those that it was drawn in place of. The prior narrows them
down first, since the whole master hypothesis is too slow to work out everywhere.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from active_sampling_ros.detectors.hos.filters import Filter
from active_sampling_ros.detectors.hos.hypotheses import HypothesisTable, MasterHypothesis, Rings
from active_sampling_ros.detectors.hos.planes import phases_of
from active_sampling_ros.detectors.hos.predictions import Floats
from active_sampling_ros.detectors.hos.prior import prior_map, prior_table
from active_sampling_ros.errors import InputError
from active_sampling_ros.runtime.threads import Workers
from active_sampling_ros.training.hos.atlas import Locations, atlas, gathered
from active_sampling_ros.training.hos.tiles import Cutter, Order, Tile, side_by_side

PRIOR_ROUNDS = 20
OBJECTS_PER_ATLAS, SCENES_PER_ATLAS = 256, 12  # so that its planes stay in the cache
STRANGE_SHARE, MADE_UP_SHARE = 0.35, 0.2  # of the background's tiles
SHORTLIST = 3  # locations that the prior offers, for each one that is kept
OUTLIERS = 0.02  # this share of the examples weighs no more than the next: some labels are wrong


class Examples(NamedTuple):
    """Locations, H at each, and how much each counts."""

    locations: Locations
    master: Floats
    counts: Floats

    def take(self, chosen: NDArray[np.intp], factors: Any = 1) -> Examples:
        counts = self.counts[chosen] * factors
        return Examples(self.locations.take(chosen), self.master[chosen], counts)

    def masses(self, sign: int = 1) -> Floats:
        """What each adds to the loss. For objects, `sign` is -1."""
        return self.counts * np.exp((sign * self.master).clip(-40, 40))


class Amounts(NamedTuple):
    """Of one stage."""

    objects: int
    tiles: int  # that are searched for background
    background: int  # locations that are kept


class Stage(NamedTuple):
    """What a stage's examples are seen through. Before the first round there are no tables."""

    filters: tuple[Filter, ...]
    master: HypothesisTable | None
    prior: HypothesisTable | None

    def master_at(self, locations: Locations) -> Floats:
        if self.master is None:
            return np.zeros(len(locations.places), np.float32)
        return locations.master(self.master)


@dataclass
class Miner:
    """Remembers the hard background for as long as the filters stay the same."""

    cutter: Cutter
    amounts: Amounts
    rings: Rings
    clear_radius: float
    steered: bool

    def __post_init__(self) -> None:
        self._filters: tuple[Filter, ...] = ()
        self._kept: list[Examples] = []
        self._stages = 0  # that the kept examples were drawn in

    def examples(
        self, filters: tuple[Filter, ...], master: MasterHypothesis
    ) -> tuple[Examples, Examples]:
        """Objects and background. Each counts for 1 in all, which is the trade-off b."""
        stage = Stage(filters, None, None)
        if master.hypotheses:
            stage = Stage(filters, master.table(), prior_table(master, 0, PRIOR_ROUNDS))
        if filters != self._filters:
            self._filters, self._kept, self._stages = filters, [], 0
        job = self.cutter.job
        objects, scenes = self._tiles(len(master.hypotheses))
        batches = [(stage, tiles) for tiles in _batches(objects, OBJECTS_PER_ATLAS)]
        found = self._joined(side_by_side(job, self._objects, batches))
        found = found._replace(counts=found.counts / np.float32(len(objects)))
        return _tempered(found, -1), _tempered(self._background(stage, scenes), 1)

    def _tiles(self, rounds: int) -> tuple[list[Tile], list[Tile]]:
        """While the model is young, hard background is everywhere, and a few tiles hold enough."""
        job, tiles = self.cutter.job, self.amounts.tiles
        tiles = max(round(tiles * min(0.2 + rounds / 100, 1)), 4)
        strange, invented = round(STRANGE_SHARE * tiles), round(MADE_UP_SHARE * tiles)
        order = Order(self.amounts.objects, tiles - strange - invented, strange)
        objects, scenes = self.cutter.cut(job.training, order)
        scenes += side_by_side(job, self.cutter.made_up, [()] * invented)
        return objects, [scenes[index] for index in job.random.permutation(len(scenes))]

    def _objects(self, stage: Stage, tiles: Sequence[Tile], _: Any) -> Examples:
        planes, corners, _ = atlas([x.pixels for x in tiles], stage.filters, self.steered)
        locations = gathered([Locations(planes, corners + self.cutter.margin)], self.rings)
        return Examples(locations, stage.master_at(locations), np.ones(len(tiles), np.float32))

    def _background(self, stage: Stage, tiles: Sequence[Tile]) -> Examples:
        """The hardest of these tiles' locations, and of those that were kept."""
        job, wanted = self.cutter.job, self.amounts.background
        self._stages += 1
        each = wanted / min(self._stages, 2) / len(tiles)
        batches = [(stage, x, int(each * len(x)) + 1) for x in _batches(tiles, SCENES_PER_ATLAS)]
        mined = [x for x in side_by_side(job, self._mine, batches) if x]
        if not mined:
            raise InputError("the labels leave no background to learn from")
        searched = sum(count for _, count in mined) * self._stages
        parts = [x._replace(counts=x.counts / searched) for x, _ in mined]
        share = 1 - 1 / self._stages
        parts += [Examples(x, stage.master_at(x), counts * share) for x, _, counts in self._kept]
        chosen, factors = resampled(np.concatenate([x.masses() for x in parts]), wanted, job.random)
        starts = np.cumsum([0] + [len(part.counts) for part in parts])
        owners = np.searchsorted(starts, chosen, "right") - 1
        parts = [
            part.take(chosen[owners == at] - starts[at], factors[owners == at])
            for at, part in enumerate(parts)
        ]
        self._kept = [self._joined(parts)]
        return self._kept[0]

    def _mine(
        self, stage: Stage, tiles: Sequence[Tile], wanted: int, random: np.random.Generator
    ) -> tuple[Examples, int] | None:
        """Hard background in these tiles, and among how many locations it was found."""
        planes, corners, _ = atlas([x.pixels for x in tiles], stage.filters, self.steered)
        corners, core = corners + self.cutter.margin, self.cutter.core
        steps = np.arange(0, core, 2)
        clear = np.array([x.background(steps + 0.5, self.clear_radius) for x in tiles])
        tile, rows, columns = np.nonzero(clear)
        if not len(tile):
            return None
        places = corners[tile] + 2 * np.column_stack([columns, rows])
        likely = np.ones(len(places), np.float32)
        if stage.prior is not None:
            patches = np.column_stack([corners, np.full_like(corners, core)]).astype(np.int32)
            prior = prior_map(phases_of(planes), stage.prior, patches, Workers())
            likely = np.exp(prior[places[:, 1] // 2, places[:, 0] // 2].clip(-40, 40))
        chosen, counts = resampled(likely, SHORTLIST * wanted, random)
        locations = Locations(planes, places[chosen])
        offered = Examples(locations, stage.master_at(locations), counts)
        return self._joined([offered.take(*resampled(offered.masses(), wanted, random))]), len(tile)

    def _joined(self, parts: Sequence[Examples]) -> Examples:
        locations, masters, counts = zip(*parts, strict=True)
        joined = gathered(locations, self.rings)
        return Examples(joined, np.concatenate(masters), np.concatenate(counts).astype(np.float32))


def resampled(
    masses: Floats, count: int, random: np.random.Generator
) -> tuple[NDArray[np.intp], Floats]:
    """`count` indices, the heavier the likelier, and for how many like it each stands.

    The heaviest are certain. The rest are drawn systematically, in proportion to their masses.
    """
    chances = np.ones(len(masses))
    if len(masses) > count:
        weights = masses.astype(np.float64) + 1e-300
        ordered = np.sort(weights)
        tails = ordered.cumsum()[-count:] / np.arange(1, count + 1)
        chances = np.minimum(weights / tails.min(), 1)
    chosen = np.flatnonzero(np.diff(np.floor(chances.cumsum() + random.random()), prepend=0))
    return chosen, (1 / chances[chosen]).astype(np.float32)


def _tempered(examples: Examples, sign: int) -> Examples:
    masses = np.maximum(examples.masses(sign), 1e-37)
    factors = np.minimum(np.quantile(masses, 1 - OUTLIERS) / masses, 1)
    return examples._replace(counts=(examples.counts * factors).astype(np.float32))


def _batches(tiles: Sequence[Tile], size: int) -> list[Sequence[Tile]]:
    return [tiles[start : start + size] for start in range(0, len(tiles), size)]
