"""The grammars that draw candidate features, and vary the good ones."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from random import Random

from active_sampling_ros.detectors.hos.features import JOINS, PATTERNS, Feature, Haar
from active_sampling_ros.detectors.hos.filters import GREY, MORPHOLOGY, Filter

GRAMMARS = ("rich", "haar")
GATE_SHARE = 0.6  # of the variations that can take a gate
STEERED_SHARE = 0.8  # of the features that have a direction, where objects lie at any angle
DENSE_SHARE = 0.6  # of the rich grammar's features predict everywhere, and not just at their peaks

_JOINS = tuple(name for name in JOINS if name != "gated")
_COLOURS = ("red_green", "blue_green", "chroma")
_STRUCTURES = ("sides", "ends", "relief")
_SIDES = (1, 2, 3, 3, 3, 4, 5, 5, 6, 7, 9, 11)
_OFFSETS = (0, 1, 2, 3, 4, 5, 6, 7, 9)


class HaarGrammar:
    """One filter of two, three or four rectangles on the grey image."""

    patterns = tuple(name for name in PATTERNS if name not in ("box", "pair"))
    sources: tuple[Filter, ...] = (GREY,)  # the filters that are tried first
    steers = False

    def __init__(self, random: Random) -> None:
        self._random = random

    def filter(self) -> Filter:
        return GREY

    def feature(self, filters: Sequence[int]) -> Feature:
        """A random feature on some of these filters."""
        while not (feature := self._draw(filters)).fits():
            pass
        return feature

    def variation(self, feature: Feature, theta: float, filters: Sequence[int]) -> Feature:
        """A feature that differs a little from `feature`, whose best θ is `theta`."""
        while (varied := self._vary(feature, theta, filters)) == feature or not varied.fits():
            pass
        return varied

    def _draw(self, filters: Sequence[int]) -> Feature:
        return Feature((self._term(filters),))

    def _term(self, filters: Sequence[int]) -> Haar:
        choice = self._random.choice
        width = choice(_SIDES)
        height = choice((width, choice(_SIDES)))
        x, y = (choice(_OFFSETS) * choice((-1, 1)) for _ in "xy")
        x, y = choice(((0, 0), (0, 0), (x, 0), (0, y), (x, y)))
        return Haar(choice(filters), choice(self.patterns), width, height, x, y, choice((-1, 1)))

    def _vary(self, feature: Feature, theta: float, filters: Sequence[int]) -> Feature:
        choice = self._random.choice
        terms = list(feature.terms)
        index = self._random.randrange(len(terms))
        term, nudge = terms[index], choice((-2, -1, -1, 1, 1, 2))
        width, height = max(term.width + nudge, 1), max(term.height + nudge, 1)
        changes = (
            {"width": width},
            {"height": height},
            {"width": width, "height": height},
            {"x": term.x + nudge},
            {"y": term.y + nudge},
            {"filter": choice(filters)},
            {"pattern": choice(self.patterns)},
        )
        terms[index] = term._replace(**choice(changes))  # type: ignore[arg-type]
        return replace(feature, terms=tuple(terms))


class RichGrammar(HaarGrammar):
    """Short compositions of filters, under one or two terms."""

    patterns = (*PATTERNS, "box", "box")

    def __init__(self, random: Random, rotate: bool, colour: bool) -> None:
        super().__init__(random)
        self._rotate = self.steers = rotate
        self._colour = colour
        self.sources = (GREY, *map(Filter, _STRUCTURES + ("chroma",) * colour))

    def filter(self) -> Filter:
        choice = self._random.choice
        if self._random.random() < 0.25:
            join = choice(("product", "mean", "difference", "contrast"))
            return Filter(join, (), (self._chain(choice((1, 2))), self._chain(choice((0, 1)))))
        return self._chain(choice((1, 1, 1, 2, 2, 3)))

    def _chain(self, length: int) -> Filter:
        coloured = self._colour and self._random.random() < 0.2
        node = Filter(
            self._random.choice(_COLOURS if coloured else ("grey", "relief") * 2 + _STRUCTURES)
        )
        for _ in range(length - coloured):
            node = Filter(*self._operation(), (node,))
        return node

    def _operation(self) -> tuple[str, tuple[int, ...]]:
        choice, between = self._random.choice, self._random.randint
        radius, cells = choice((1, 1, 2, 2, 3, 4)), between(1, 2)
        other = radius if self._rotate else choice((radius, between(0, 4)))
        return choice(
            [
                ("laws", (between(1, 4), between(0, 3), int(self._rotate))),
                ("haar", (*choice(((cells, 0), (0, cells), (1, 1))), between(1, 3), between(1, 3))),
                ("laplacian_of_gaussian", (between(1, 5),)),
                ("gabor", (between(2, 3), between(0, 179), between(0, 1), 1 + 2 * self._rotate)),
                ("gradient", ()),
                ("gradient", ()),
                ("sigmoid", (choice((between(5, 60), between(40, 220))), between(8, 60))),
                ("percentile", (between(1, 2), choice((15, 30, 50, 70, 85)))),
                *((name, (radius, other)) for name in MORPHOLOGY),
            ]
        )

    def _draw(self, filters: Sequence[int]) -> Feature:
        choice = self._random.choice
        terms = tuple(self._term(filters) for _ in range(choice((1, 1, 2))))
        dense = self._random.random() < DENSE_SHARE
        steered = self._rotate and self._random.random() < STEERED_SHARE
        feature = Feature(terms, choice(_JOINS), 1, choice((-1, 1)), dense, steered=steered)
        return self._oriented(feature)

    def _vary(self, feature: Feature, theta: float, filters: Sequence[int]) -> Feature:
        choice, luck = self._random.choice, self._random.random()
        gated = feature.join == "gated"
        if luck < GATE_SHARE and (gated or len(feature.terms) == 1):
            # What passed θ, or the old gate, must now pass a second test too.
            gate = feature.gate if gated else theta - abs(theta) * self._random.uniform(0, 0.2)
            terms = (self._term(filters), feature.terms[-1])
            feature = replace(feature, terms=terms, join="gated", gate=gate)
        elif luck < 0.7 and gated:
            feature = replace(feature, gate=feature.gate * self._random.uniform(0.75, 1.3))
        elif luck > 0.95 and self._rotate and not gated:
            term = feature.terms[0]  # and its mirror image, since what is seen from above has one
            terms = (term, choice((term._replace(x=-term.x), term._replace(y=-term.y))))
            feature = replace(feature, terms=terms, join="mean")
        elif luck > 0.85 and not gated:
            terms = (choice(feature.terms), self._term(filters))
            feature = replace(feature, terms=terms, join=choice(_JOINS))
        else:
            feature = super()._vary(feature, theta, filters)
        return self._oriented(feature)

    def _oriented(self, feature: Feature) -> Feature:
        """With `rotate`, a feature with a direction turns by 45°. A steered one may by half."""
        if not self._rotate:
            return feature
        if feature.symmetric and all(
            x.pattern in ("box", "surround") and x.width == x.height for x in feature.terms
        ):
            return replace(feature, orientations=1)
        axes = self._random.choice((4, 8)) if feature.steered else 4
        return replace(feature, orientations=axes if feature.symmetric else 2 * axes)
