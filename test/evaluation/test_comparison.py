"""Which choice `compare` recommends."""

import pytest

from active_sampling_ros import Settings
from active_sampling_ros.evaluation import ByOverlap
from active_sampling_ros.evaluation.comparison import Comparison, Outcome
from active_sampling_ros.evaluation.runs import Run


def outcome(sampler, budget, recall, times):
    run = Run(Settings(sampler=sampler, budget=budget), milliseconds=times)
    figures = {
        "recall_at_threshold": recall,
        "ms": sum(times) / len(times),
        "windows": budget or 0.1,
    }
    return Outcome(f"{sampler} {budget}", run, None, figures)


@pytest.mark.parametrize(
    ("default", "rival", "keeps_default"),
    [
        ((0.99, [5] * 4), (0.02, 0.96, [4.8] * 4), True),  # no faster, and less accurate
        ((0.99, [5] * 4), (0.02, 0.96, [3] * 4), False),
        ((0.99, [5, 5, 5, 30]), (0.02, 0.96, [5] * 4), True),  # one slow frame
        ((0.99, [5] * 4), (0.02, 0.80, [1] * 4), True),
        ((0.90, [5] * 4), (0.3, 0.97, [9] * 4), False),
        ((0.948, [5] * 4), (0.3, 0.952, [9] * 4), True),  # enough, but hardly better
    ],
)
def test_the_default_stays_unless_another_is_clearly_better(default, rival, keeps_default):
    outcomes = [outcome("active", 0, *default), outcome("active", *rival)]
    full_scan = outcome("sliding", 1, 1, [25] * 4)
    comparison = Comparison(full_scan, outcomes, ByOverlap(), has_labels=False, tolerance=0.05)
    assert comparison.recommended is outcomes[0 if keeps_default else 1]
