"""Table I and figures 6 and 7 of the active sampling paper, for all four samplers.

    ./run python benchmarks/paper.py inria/test --cache /tmp/paper

The folder holds images/ and labels.csv. Each image's results are cached, so a run can be stopped
and resumed. At the end it rewrites the tables and plots of docs/paper.md.
"""

from __future__ import annotations

import argparse
import re
import shutil
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from climbing import climb
from tqdm import tqdm

from active_sampling_ros import Pipeline
from active_sampling_ros.detectors.hog.detector import HogDetector
from active_sampling_ros.detectors.peaks import find_peaks
from active_sampling_ros.evaluation import Detections, load_labels, score
from active_sampling_ros.evaluation.labels import LabelledSet
from active_sampling_ros.evaluation.metrics import Accuracy
from active_sampling_ros.evaluation.plots import plot_against_budget, plot_det, require_plotting
from active_sampling_ros.geometry.windows import Trace, WindowSpace
from active_sampling_ros.runtime.threads import Workers, limit_library_threads

SAMPLERS = {"sliding": 1, "mspw": 3, "paper": 3, "active": 1}  # seeds; one where nothing is drawn
POLICIES = SAMPLERS | {"climbing": 1}
TABLE_PARTS = (7, 6, 5, 4, 3, 2)  # a budget is one of so many parts of N_sw
CLIMBING_PARTS = (30, 14, 7)
PARTS = (50, 30, 20, 14, *TABLE_PARTS)

# Table I as published: the detection rate and the positive windows at each of TABLE_PARTS.
PUBLISHED = {
    "fppi": {
        "MS-PW": ((0.624, 0.650, 0.652, 0.667, 0.691, 0.708), (10.4, 11.4, 12.0, 14.1, 17.5, 24.0)),
        "own": ((0.716, 0.718, 0.721, 0.725, 0.726, 0.728), (18.3, 23.7, 31.0, 42.3, 57.6, 75.2)),
    },
    "zero": {
        "MS-PW": ((0.587, 0.596, 0.604, 0.652, 0.684, 0.708), (7.0, 8.1, 9.1, 11.8, 15.6, 23.7)),
        "own": ((0.677, 0.681, 0.688, 0.713, 0.714, 0.719), (15.4, 20.6, 28.0, 38.6, 53.5, 72.5)),
    },
}  # fmt: skip


@dataclass(frozen=True)
class Outcome:
    """One sampler, seed and budget on the whole set. Scores are raw responses."""

    accuracy: Accuracy
    responses: np.ndarray  # of every window above the detector's tau

    def at(self, half: str) -> tuple[float, float]:
        """The detection rate, and the positive windows an image, in one half of Table I."""
        accuracy = self.accuracy
        allowed = accuracy.thresholds[accuracy.fppi <= 1]
        threshold = allowed.min(initial=np.inf) if half == "fppi" else 0.0
        positives = np.count_nonzero(self.responses >= threshold) / accuracy.images
        return accuracy.at_threshold(threshold)[0], positives


Results = dict[tuple[str, int], list[dict]]  # by sampler and seed: each image's arrays
Outcomes = dict[tuple[str, int], list[Outcome]]  # by sampler and parts: one for each seed


class SharingDetector(HogDetector):
    """Keeps an image's features from one budget to the next. No response depends on that."""

    image = frame = None

    def open(self, image, space, workers):
        if self.image is None or not np.array_equal(image, self.image):
            self.image, self.frame = image, super().open(image, space, workers)
        return self.frame


def budgets_for(sampler: str, seed: int, in_table: bool) -> tuple[int, ...]:
    """Above 1/7, `paper` is slow enough to run only where Table I needs it."""
    if sampler == "climbing":
        return CLIMBING_PARTS
    if sampler == "paper" and (seed or not in_table):
        return PARTS[:5]
    return (*PARTS, 1) if sampler == "sliding" else PARTS


def trace_of(
    detector: HogDetector, sampler: str, seed: int, image: np.ndarray, parts: int
) -> Trace:
    if sampler != "climbing":
        return Pipeline(detector, sampler=sampler, seed=seed, budget=1 / parts).detect(image).trace
    space = WindowSpace(detector.geometry, image.shape[1], image.shape[0])
    return climb(space, space.size // parts, detector.open(image, space, Workers(1)).score)


def search(
    detector: HogDetector, sampler: str, seed: int, image: np.ndarray, budgets: tuple[int, ...]
) -> dict:
    """One image's arrays for the cache."""
    arrays, trace = {}, None
    for parts in sorted(budgets):
        # `paper` never looks at its budget, so a smaller one is the start of a larger one.
        if trace is None or sampler != "paper":
            trace = trace_of(detector, sampler, seed, image, parts)
        count = max(int(1 / parts * trace.space.size), 1)
        start = Trace(trace.space, trace.windows[:count], trace.responses[:count])
        boxes, peaks = find_peaks(detector, start)
        arrays[f"boxes{parts}"] = boxes.clip(0, image.shape[1::-1] * 2)
        arrays[f"peaks{parts}"] = peaks
        arrays[f"responses{parts}"] = start.responses[start.responses > detector.tau]
    return arrays


def measure(labelled: LabelledSet, sampler: str, cache: Path, every: int) -> Results:
    """Search whatever the cache lacks."""
    # `active` prefers windows whose features are ready, so it must start each search afresh.
    detector = HogDetector() if sampler == "active" else SharingDetector()
    results: Results = {}
    for seed in range(POLICIES[sampler]):
        folder = cache / sampler / f"seed{seed}"
        folder.mkdir(parents=True, exist_ok=True)
        for number, image in enumerate(tqdm(labelled, f"{sampler}, seed {seed}", disable=None)):
            budgets = budgets_for(sampler, seed, in_table=number % every == 0)
            file, partial = folder / f"{image.path.name}.npz", folder / "partial.npz"
            arrays = dict(np.load(file)) if file.exists() else {}
            if any(f"boxes{parts}" not in arrays for parts in budgets):
                arrays = search(detector, sampler, seed, image.read(), budgets)
                np.savez(partial, **arrays)
                partial.replace(file)
            results.setdefault((sampler, seed), []).append(arrays)
    return results


def judge(labelled: LabelledSet, results: Results, every: int) -> Outcomes:
    """Score every so-manyth image, at each budget that all of those were searched with."""
    subset, outcomes = labelled.subset(range(0, len(labelled), every)), {}
    for (sampler, _), images in results.items():
        chosen = images[::every]
        for parts in (*PARTS, 1):
            if all(f"boxes{parts}" in each for each in chosen):
                found = [
                    Detections(each[f"boxes{parts}"], each[f"peaks{parts}"]) for each in chosen
                ]
                responses = np.concatenate([each[f"responses{parts}"] for each in chosen])
                outcome = Outcome(score(subset, found), responses)
                outcomes.setdefault((sampler, parts), []).append(outcome)
    return outcomes


def markdown(parts: tuple[int, ...], rows: dict[str, list[str]]) -> str:
    lines = [["Budget", *(f"1/{n}" for n in parts)], ["---"] * (len(parts) + 1)]
    lines += [[name, *cells] for name, cells in rows.items()]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def table_one(outcomes: Outcomes, half: str) -> str:
    rows = {
        f"The paper's {name}": list(zip(*columns, strict=True))
        for name, columns in PUBLISHED[half].items()
    }
    for sampler in SAMPLERS:
        rows[f"`{sampler}`"] = [outcomes[sampler, parts][0].at(half) for parts in TABLE_PARTS]
    cells = {name: [f"{dr:.3f} ({count:.1f})" for dr, count in row] for name, row in rows.items()}
    full = outcomes["sliding", 1][0].at(half)
    return markdown(TABLE_PARTS, cells) + "\nThe full scan gives {:.3f} ({:.1f}).\n".format(*full)


def mean(outcomes: list[Outcome], figure: str) -> float:
    return float(np.mean([getattr(outcome.accuracy, figure) for outcome in outcomes]))


def table_of_means(outcomes: Outcomes, figure: str) -> str:
    rows = {
        f"`{sampler}`": [
            f"{mean(seeds, figure):.3f}" if len(seeds) == count else ""
            for seeds in (outcomes.get((sampler, parts), []) for parts in PARTS)
        ]
        for sampler, count in SAMPLERS.items()
    }
    text = f"\nThe full scan gives {mean(outcomes['sliding', 1], figure):.3f}."
    if figure == "dr":
        lead = {
            parts: mean(outcomes["active", parts], "dr")
            - max(mean(outcomes[rival, parts], "dr") for rival in ("mspw", "sliding"))
            for parts in PARTS
        }
        rows["`active` less the better of `mspw` and `sliding`"] = [
            f"{difference:+.3f}" for difference in lead.values()
        ]
    return markdown(PARTS, rows) + text + "\n"


def climbing_table(outcomes: Outcomes) -> str:
    rows = {
        f"{name}, {figure.upper()}": [
            f"{mean(outcomes[policy, parts], figure):.3f}" for parts in CLIMBING_PARTS
        ]
        for figure in ("dr", "mr")
        for policy, name in (("climbing", "Hill climbing"), ("active", "`active`"))
    }
    return markdown(CLIMBING_PARTS, rows)


def publish(outcomes: Outcomes, in_table: Outcomes, page: Path) -> None:
    """Print the tables, replace them between the page's markers, and draw the plots beside it."""
    tables = {half: table_one(in_table, half) for half in PUBLISHED}
    tables |= {figure: table_of_means(outcomes, figure) for figure in ("dr", "mr")}
    tables["climbing"] = climbing_table(outcomes)
    (page.parent / "images").mkdir(exist_ok=True)
    text = page.read_text(encoding="utf-8")
    for name, table in tables.items():
        print(f"{name}\n\n{table}")
        text = re.sub(f"(?s)(?<=<!-- {name} -->\n).*?(?=<!-- end -->)", f"\n{table}\n", text)
    page.write_text(text, encoding="utf-8")

    shares = [1 / parts for parts in PARTS]
    series = {
        sampler: (shares, [in_table[sampler, parts][0].accuracy.ap for parts in PARTS])
        for sampler in SAMPLERS
    }
    series["full scan"] = ([1.0], [in_table["sliding", 1][0].accuracy.ap])
    plot_against_budget(series, page.parent / "images/paper_figure_6.png")
    shown = (("sliding", 7), ("mspw", 7), ("mspw", 3), ("paper", 7), ("active", 7))
    curves = {"full scan": outcomes["sliding", 1][0].accuracy}
    curves |= {f"{name} at 1/{parts}": outcomes[name, parts][0].accuracy for name, parts in shown}
    plot_det(curves, page.parent / "images/paper_figure_7.png")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path, help="INRIA Person's test set: images/ and labels.csv")
    parser.add_argument("--cache", type=Path, required=True, help="a folder for this set's results")
    parser.add_argument(
        "--redo", nargs="+", choices=POLICIES, default=[], help="forget these first"
    )
    parser.add_argument("--only", choices=POLICIES, help="fill the cache for one sampler, and stop")
    parser.add_argument("--every", type=int, default=3, help="Table I takes every so-manyth image")
    parser.add_argument("--page", type=Path, default=Path(__file__).parents[1] / "docs/paper.md")
    arguments = parser.parse_args()

    require_plotting()
    limit_library_threads(1)
    labelled = load_labels(arguments.data / "images", arguments.data / "labels.csv")
    for sampler in arguments.redo:
        for folder in (arguments.cache / sampler).glob("seed[0-9]"):
            shutil.rmtree(folder)
    results: Results = {}
    for sampler in [arguments.only] if arguments.only else POLICIES:
        results |= measure(labelled, sampler, arguments.cache, arguments.every)
    if not arguments.only:
        in_table = judge(labelled, results, arguments.every)
        publish(judge(labelled, results, 1), in_table, arguments.page)


if __name__ == "__main__":
    main()
