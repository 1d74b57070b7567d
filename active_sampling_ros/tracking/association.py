"""Which box is which track's: the evidence for each pair, and a joint assignment."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from active_sampling_ros.geometry.boxes import Box, Boxes, box_at
from active_sampling_ros.runtime.jit import inlined, kernel
from active_sampling_ros.tracking.appearance import Appearance, distance
from active_sampling_ros.tracking.tracks import (
    Track,
    Tracks,
    X,
    box_variance,
    innovation,
    shape_of,
    size_of,
)

# Evidence is the log of the odds that a box is a track's, against its being a new object.
EXACT_FIT = 6.5  # for a sure box just where a track is known to be
TRUSTED = 4.0  # more for a trusted track
BOTH_STRONG = 5.0  # and more if both have high scores, so that a weak double takes nothing over
VAGUENESS = 0.35  # less, for each factor of e in the variances
TAILS = 4.0  # the degrees of freedom of Student's t: boxes are now and then far off
ALIKE = 0.3  # the distance between appearances that speaks neither for nor against
LOOKS = 10.0  # the evidence in a unit of that distance
MOST_UNLIKE = 6.0  # the most that it can take away: somebody may be half hidden, or turn round
STRANGE = 0.6  # a distance beyond this also counts once for each second unseen
ON_TRIAL = 0.25  # a track with less trust than this ends when another takes its box
LEAST_BID = 0.01

Indices = NDArray[np.int64]
Floats = NDArray[np.float64]


@inlined
def _fit(track: Track, box: Box, score: float, frame: tuple[float, float]) -> float:
    """The log likelihood of a box: 0 at best, and less the vaguer the track."""
    shape, errors = shape_of(box), innovation(track, box, frame)
    squares, vagueness = 0.0, 1.0
    for axis in range(4):
        variance = track.variance[axis] + box_variance(shape, score, axis)
        squares += errors[axis] ** 2 / variance
        vagueness *= variance / box_variance(shape, 1.0, axis)
    return -(TAILS + 4) / 2 * np.log1p(squares / TAILS) - VAGUENESS * np.log(vagueness)


@inlined
def _evidence(
    track: Track, box: Box, score: float, appearance: Appearance, frame: tuple[float, float]
) -> float:
    evidence = EXACT_FIT + _fit(track, box, score, frame)
    evidence += TRUSTED * track.trust + BOTH_STRONG * track.score * score
    if track.appearance_weight and evidence + LOOKS * ALIKE > 0:
        unlike = distance(track.appearance, appearance)
        evidence -= min(LOOKS * (unlike - ALIKE), MOST_UNLIKE)
        evidence -= LOOKS * max(unlike - STRANGE, 0.0) * track.unseen
    return evidence


@kernel
def associate(
    tracks: Tracks,
    boxes: Boxes,
    scores: Floats,
    classes: Indices,
    appearances: Appearance,
    frame: tuple[float, float],
    by_x: Indices,
) -> tuple[Indices, NDArray[np.bool_]]:
    """For each box its track or -1, and for each track whether it goes on unseen.

    `by_x` sorts the boxes by their centres' x.
    """
    centres = np.empty(len(boxes))
    for rank in range(len(boxes)):
        centres[rank] = shape_of(box_at(boxes, by_x[rank]))[X]
    starts = np.zeros(len(tracks) + 1, np.int64)
    rows, gains = [np.int64(0) for _ in range(0)], [0.0 for _ in range(0)]
    for index in range(len(tracks)):
        track = tracks[index]
        reach = size_of(track.mean) + 3 * np.sqrt(track.variance[X])
        for rank in range(np.searchsorted(centres, track.mean[X] - reach), len(boxes)):
            row = by_x[rank]
            if centres[rank] > track.mean[X] + reach:
                break
            if classes[row] == track.category:
                gain = _evidence(track, box_at(boxes, row), scores[row], appearances[row], frame)
                if gain > 0:
                    rows.append(row)
                    gains.append(gain)
        starts[index + 1] = len(rows)
    owners = auction(starts, np.array(rows), np.array(gains), len(boxes))
    is_hidden = np.empty(len(tracks), np.bool_)
    for index in range(len(tracks)):
        is_hidden[index] = tracks[index].trust >= ON_TRIAL or starts[index] == starts[index + 1]
    for owner in owners:
        if owner >= 0:
            is_hidden[owner] = False
    return owners, is_hidden


@kernel
def auction(starts: Indices, items: Indices, gains: Floats, count: int) -> Indices:
    """For each of `count` items, its bidder or -1, so that the total gain is greatest.

    Bidder b may have one of `items[starts[b]:starts[b + 1]]`, for the gain beside it, or nothing.
    This is Bertsekas's auction, which comes within LEAST_BID of the best for each bidder.
    """
    owners, prices = np.full(count, -1, np.int64), np.zeros(count)
    for newcomer in range(len(starts) - 1):
        bidder = newcomer
        while bidder >= 0:
            best, best_profit, next_profit = -1, 0.0, 0.0
            for pair in range(starts[bidder], starts[bidder + 1]):
                profit = gains[pair] - prices[items[pair]]
                if profit > best_profit:
                    best, best_profit, next_profit = items[pair], profit, best_profit
                else:
                    next_profit = max(next_profit, profit)
            if best < 0:
                break
            prices[best] += best_profit - next_profit + LEAST_BID
            bidder, owners[best] = owners[best], bidder
    return owners
