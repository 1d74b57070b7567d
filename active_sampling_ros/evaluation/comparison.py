"""Which budget is enough? Samplers and budgets, measured against the full scan."""

from __future__ import annotations

import csv
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np

from active_sampling_ros.detectors import BoxDetector, Detector
from active_sampling_ros.errors import InputError, require_number
from active_sampling_ros.evaluation import plots
from active_sampling_ros.evaluation.classes import pooled, score_classes, sole_label
from active_sampling_ros.evaluation.labels import Label, LabelledImage, LabelledSet
from active_sampling_ros.evaluation.matching import Rule, matching_rule
from active_sampling_ros.evaluation.metrics import Accuracy
from active_sampling_ros.evaluation.misfit import misfit
from active_sampling_ros.evaluation.runs import Run, sweep
from active_sampling_ros.geometry.images import Image
from active_sampling_ros.media.images import PLOT_MARK
from active_sampling_ros.runtime.files import replacing
from active_sampling_ros.settings import DECLARATIONS, Settings

ALL_SAMPLERS = next(setting.choices for setting in DECLARATIONS if setting.name == "sampler")
SAMPLERS = tuple(name for name in ALL_SAMPLERS if name != "paper")  # that one is far slower
BUDGETS = (1 / 100, 1 / 50, 1 / 30, 1 / 14, 1 / 7, 1 / 3)
FULL_SCAN = {"sampler": "sliding", "budget": 1.0, "deadline_ms": 0.0}
LABELLED_TOLERANCE = 0.01
UNLABELLED_TOLERANCE = 0.05
DEFAULT = {"sampler": Settings.sampler, "budget": Settings.budget}
# What makes another choice clearly better than the default.
LEAST_TIME_SAVED = 0.2
LEAST_ACCURACY_GAINED = 0.01
FILES = ("comparison.csv", *(f"{name}{PLOT_MARK}.png" for name in ("det", "budget", "time")))


@dataclass(frozen=True, eq=False)
class Outcome:
    """One sampler at one budget."""

    name: str
    run: Run
    accuracy: Accuracy
    figures: dict[str, Any]


@dataclass(frozen=True, eq=False)
class Comparison:
    """The outcomes of a sweep, and the one to use."""

    full_scan: Outcome
    outcomes: list[Outcome]
    rule: Rule
    has_labels: bool
    tolerance: float

    @property
    def deciding_figures(self) -> tuple[str, ...]:
        """Without labels, a box below the threshold is as good as lost, so only recall counts."""
        return ("dr", "ap") if self.has_labels else ("recall_at_threshold",)

    def is_enough(self, outcome: Outcome) -> bool:
        """Whether it is within the tolerance of the full scan."""
        return all(
            outcome.figures[name] >= self.full_scan.figures[name] - self.tolerance - 1e-9
            for name in self.deciding_figures
        )

    @property
    def default(self) -> Outcome | None:
        """The outcome of the default sampler and budget, if they were tried."""
        return next(
            (x for x in self.outcomes if DEFAULT.items() <= vars(x.run.settings).items()), None
        )

    @property
    def recommended(self) -> Outcome:
        """The default, unless the fastest choice that is enough is clearly better."""
        best, default = self._fastest_that_is_enough(), self.default
        if default is None or _is_clearly_faster(best.run, default.run):
            return best
        gained = max(best.figures[name] - default.figures[name] for name in self.deciding_figures)
        if not self.is_enough(default) and gained > min(LEAST_ACCURACY_GAINED, self.tolerance):
            return best
        return default

    def _fastest_that_is_enough(self) -> Outcome:
        """Of each sampler's cheapest outcome that is enough, the fastest. It may be the full scan.

        Windows decide within a sampler, since the times of neighbouring budgets differ by chance.
        """
        cheapest = [self.full_scan]
        for group in self._by_sampler().values():
            if enough := [outcome for outcome in group if self.is_enough(outcome)]:
                cheapest.append(min(enough, key=lambda outcome: outcome.figures["windows"]))
        return min(cheapest, key=lambda outcome: outcome.figures["ms"])

    def rows(self) -> list[dict[str, Any]]:
        """Each outcome's figures, the full scan first."""
        return [
            {
                **outcome.figures,
                "speed_up": self.full_scan.figures["ms"] / outcome.figures["ms"],
                "enough": self.is_enough(outcome),
            }
            for outcome in [self.full_scan, *self.outcomes]
        ]

    def save(self, folder: Path) -> None:
        """Write FILES into an existing folder."""
        table, det, by_budget, by_time = (folder / name for name in FILES)
        rows = self.rows()
        with replacing(table) as draft, draft.open("w", newline="") as file:
            writer = csv.DictWriter(file, list(rows[0]))
            writer.writeheader()
            writer.writerows(rows)
        title = "" if self.has_labels else "With the full scan as the truth"
        plots.plot_det({o.name: o.accuracy for o in self._like_recommended()}, det, title)
        series = self._series(lambda outcome: outcome.run.budget_share, "ap")
        plots.plot_against_budget(series, by_budget, title=title)
        measure = "Detection rate" if self.has_labels else "Recall at the threshold"
        figure, best = self.deciding_figures[0], self.recommended
        series = self._series(lambda outcome: outcome.figures["ms"], figure)
        ringed = {f"recommended: {best.name}": (best.figures["ms"], best.figures[figure])}
        plots.plot_against_time(series, by_time, measure, title, ringed)

    def _by_sampler(self) -> dict[str, list[Outcome]]:
        groups: dict[str, list[Outcome]] = {}
        for outcome in sorted(self.outcomes, key=lambda outcome: outcome.run.budget_share):
            groups.setdefault(outcome.run.settings.sampler, []).append(outcome)
        return groups

    def _like_recommended(self) -> list[Outcome]:
        """The full scan, and each sampler at the budget nearest to the recommended one."""
        best = self.recommended
        nearest = [
            min(group, key=lambda o: (abs(o.run.budget_share - best.run.budget_share), o != best))
            for group in self._by_sampler().values()
        ]
        return [self.full_scan, *nearest]

    def _series(self, x: Callable[[Outcome], float], figure: str) -> plots.Series:
        groups = {self.full_scan.name: [self.full_scan], **self._by_sampler()}
        return {
            name: ([x(o) for o in group], [o.figures[figure] for o in group])
            for name, group in groups.items()
        }


def _is_clearly_faster(run: Run, other: Run) -> bool:
    """Whether it saves a good share of the time, and more than a few slow frames explain."""
    saved = np.subtract(other.milliseconds, run.milliseconds)
    chance = 2 * saved.std() / np.sqrt(len(saved))
    return bool(saved.mean() > max(LEAST_TIME_SAVED * np.mean(other.milliseconds), chance))


def usual_samplers(detector: Detector) -> tuple[str, ...]:
    """The others draw single windows, which a network cannot score."""
    return ("active", "sliding") if isinstance(detector, BoxDetector) else SAMPLERS


def plan(
    samplers: Sequence[str] = SAMPLERS, budgets: Sequence[float] | None = None
) -> list[dict[str, Any]]:
    """The trials of a sweep, the full scan first. The default sampler also gets its own budget."""
    pairs = [(name, budget) for name in samplers for budget in sorted(budgets or BUDGETS)]
    if Settings.sampler in samplers:
        pairs.insert(0, (Settings.sampler, 0.0))
    trials = [{"sampler": name, "budget": budget} for name, budget in dict.fromkeys(pairs)]
    repeats = [{"sampler": "sliding", "budget": budget} for budget in (0, 1)]
    return [FULL_SCAN, *(trial for trial in trials if trial not in repeats)]


def compare(
    images: Iterable[Image],
    detector: Detector,
    labelled: LabelledSet | None = None,
    *,
    times: Iterable[float | None] | None = None,
    trials: Sequence[dict[str, Any]] | None = None,
    matching: dict[str, Any] | None = None,
    tolerance: float | None = None,
    on_frame: Callable[[], Any] = lambda: None,
    **settings: Any,
) -> Comparison:
    """Run the `trials` of a `plan` over `images`, and score them.

    The truth is `labelled`, with one entry for each image, or else what the full scan reports.
    Several classes make one curve. `times` are the images', in seconds.
    `matching` holds keywords for `matching_rule`, and `settings` those for `Pipeline`.
    """
    has_labels = labelled is not None
    if tolerance is None:
        tolerance = LABELLED_TOLERANCE if has_labels else UNLABELLED_TOLERANCE
    require_number("tolerance", tolerance, 0, 1)
    threshold = Settings().changed(**settings).threshold
    trials = trials or plan(usual_samplers(detector))
    runs = sweep(images, trials, detector, times=times, on_frame=on_frame, **settings)
    if not runs[0].detections:
        raise InputError("there are no frames to compare on")
    if labelled is None:
        labelled = as_truth(runs[0], threshold)
    rule = matching_rule(labelled, detector_label=sole_label(detector), **matching or {})
    outcomes = []
    for run in runs:
        accuracy = pooled(score_classes(labelled, run.detections, rule).values())
        name = f"{run.settings.sampler}, {budget_name(run.settings.budget)}"
        name = "full scan" if run is runs[0] else name
        outcomes.append(Outcome(name, run, accuracy, run.figures(accuracy, threshold)))
    if not outcomes[0].accuracy.recall.any():
        causes = misfit(labelled, outcomes[0].accuracy) or ""
        raise InputError(f"even the full scan finds none of the labelled objects. {causes}")
    return Comparison(outcomes[0], outcomes[1:], rule, has_labels, tolerance)


def as_truth(run: Run, threshold: float) -> LabelledSet:
    """A run's boxes as labels. Those below `threshold` are neither right nor wrong to find."""
    images = [
        LabelledImage(
            Path(f"frame {index}"),
            tuple(
                Label(name, tuple(box), ignore=bool(value < threshold))
                for box, value, name in zip(
                    found.boxes.tolist(), found.scores, found.labels, strict=True
                )
            ),
        )
        for index, found in enumerate(run.detections)
    ]
    if all(image.ignore.all() for image in images):
        raise InputError(
            f"the full scan reports nothing at threshold {threshold:g} in these {len(images)}"
            " frames; choose frames with objects, or lower --threshold or --min-height"
        )
    return LabelledSet(images)


def budget_name(budget: float) -> str:
    """A budget as people write it: default, 1/7, 0.15 or 2000."""
    if not budget:
        return "default"
    fraction = Fraction(budget).limit_denominator(10_000)
    is_unit = budget < 1 and fraction.numerator == 1 and abs(fraction - budget) < 1e-12
    return str(fraction) if is_unit else f"{budget:.10g}"
