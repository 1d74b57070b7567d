"""Plots of accuracy, as files. They need the `evaluate` extra."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from active_sampling_ros.evaluation.metrics import Accuracy
from active_sampling_ros.runtime.extras import require
from active_sampling_ros.runtime.files import replacing

Series = Mapping[str, tuple[Sequence[float], Sequence[float]]]  # name: x values, y values

# A line whose name starts with a sampler's has that sampler's colour in every plot.
COLOURS = {"active": "C0", "mspw": "C1", "sliding": "C2", "paper": "C3", "full": "black"}
DASHES = ("-", "--", ":", "-.")
MARKERS = {"active": "o", "mspw": "s", "sliding": "^", "paper": "D", "full": "*"}


def require_plotting() -> Any:
    """Matplotlib's Figure class. Ask before long work that ends in a plot."""
    return require("matplotlib.figure", "evaluate", "Plotting").Figure


def plot_det(curves: Mapping[str, Accuracy], path: str | Path, title: str = "") -> None:
    """Detection error trade-off: the miss rate against false positives per image."""
    rates = np.logspace(-2, 1, 400)
    with _axes(path, "False positives per image", "Miss rate", title) as axes:
        for (name, accuracy), style in zip(curves.items(), _styles(list(curves)), strict=True):
            misses = [1 - accuracy.recall_at(rate) for rate in rates]
            axes.plot(rates, misses, label=f"{name} (MR {accuracy.mr:.3f})", **style)
        _log_x(axes)
        axes.set_xlim(rates[0], rates[-1])


def plot_precision_recall(
    curves: Mapping[str, Accuracy], path: str | Path, title: str = ""
) -> None:
    """The precision envelope, whose area is the AP."""
    with _axes(path, "Recall", "Precision", title) as axes:
        for (name, accuracy), style in zip(curves.items(), _styles(list(curves)), strict=True):
            recall = np.r_[0, accuracy.recall]
            precision = np.r_[accuracy.envelope.max(initial=0), accuracy.envelope]
            axes.step(recall, precision, label=f"{name} (AP {accuracy.ap:.3f})", **style)
        axes.set(xlim=(0, 1.01), ylim=(0, 1.01))


def plot_against_budget(
    series: Series, path: str | Path, measure: str = "Average precision", title: str = ""
) -> None:
    """A measure of accuracy against budgets, given as shares of a full scan."""
    with _axes(path, "Budget, as a share of a full scan's windows", measure, title) as axes:
        _draw_series(axes, series)
        _log_x(axes)
        axes.xaxis.set_major_formatter(lambda x, _: f"1/{1 / x:g}" if 0 < x < 1 else f"{x:g}")


def plot_against_time(
    series: Series,
    path: str | Path,
    measure: str = "Average precision",
    title: str = "",
    ringed: Mapping[str, tuple[float, float]] | None = None,
) -> None:
    """A measure of accuracy against milliseconds a frame, with a ring around the named points."""
    with _axes(path, "Milliseconds a frame", measure, title) as axes:
        _draw_series(axes, series)
        for name, point in (ringed or {}).items():
            axes.plot(*point, "ko", markersize=15, fillstyle="none", label=name)
        _log_x(axes)


@contextmanager
def _axes(path: str | Path, x_name: str, y_name: str, title: str) -> Iterator[Any]:
    figure = require_plotting()(figsize=(6.4, 4.4), dpi=110, constrained_layout=True)
    axes = figure.subplots()
    axes.set(xlabel=x_name, ylabel=y_name, title=title)
    axes.grid(alpha=0.3)
    yield axes
    axes.legend(fontsize="small")
    with replacing(Path(path)) as draft:
        figure.savefig(draft)


def _draw_series(axes: Any, series: Series) -> None:
    for (name, (x, y)), style in zip(series.items(), _styles(list(series)), strict=True):
        marker = MARKERS.get(_family(name), "o")
        axes.plot(x, y, label=name, marker=marker, markersize=12 if marker == "*" else 5, **style)


def _log_x(axes: Any) -> None:
    from matplotlib.ticker import LogLocator, NullFormatter

    axes.set_xscale("log")
    low, high = axes.get_xlim()
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 3000 * low else (1,)))
    axes.xaxis.set_major_formatter("{x:g}")
    axes.xaxis.set_minor_formatter(NullFormatter())


def _styles(names: list[str]) -> Iterator[dict[str, Any]]:
    families = [_family(name) for name in names]
    for position, family in enumerate(families):
        if family in COLOURS:
            dashes = DASHES[families[:position].count(family) % len(DASHES)]
            yield {"color": COLOURS[family], "linestyle": dashes}
        else:
            yield {"color": f"C{(position + len(COLOURS) - 1) % 10}"}


def _family(name: str) -> str:
    return name.replace(",", " ").partition(" ")[0]
