"""Gentle boosting of shallow trees (Friedman, Hastie and Tibshirani, 2000).

A question may pair any two bytes of a window. There are millions of such pairs, so each level of
a tree tries a fresh random draw of them. Boosting libraries need every feature as a stored column.

Examples are (features, N) uint8: a feature's values lie side by side.
"""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from active_sampling_ros.detectors.channels.classifiers import LEAVES, QUESTIONS, STAGE, TREE_DEPTH
from active_sampling_ros.detectors.channels.features import DEPTH
from active_sampling_ros.runtime.jit import kernel
from active_sampling_ros.runtime.threads import Workers

SHRINKAGE = 0.25
WORKING_SET = 6000  # examples that choose a stage's questions; all of them set its leaves
HEAVIEST = 0.99  # the quantile at which weights are capped, so that wrong labels cannot take over
BIN_WIDTH = 4  # of the thresholds tried, on sums from 0 to 510
BINS = 512 // BIN_WIDTH

Examples = NDArray[np.uint8]
Questions = NDArray[np.int32]  # rows of: a feature, another, 255 to subtract that or 0, a threshold
Floats = NDArray[np.float32]


class Booster:
    """Adds trees to the running sums of one set of examples, whose positives come first."""

    def __init__(
        self,
        examples: Examples,
        positives: int,
        span: tuple[int, int],
        random: np.random.Generator,
        workers: Workers,
    ) -> None:
        self._examples, self._span, self._random, self._workers = examples, span, random, workers
        self._positive = np.arange(examples.shape[1]) < positives
        self.sums = np.zeros(examples.shape[1], np.float32)

    def replay(self, questions: Questions, leaves: Floats) -> None:
        """Add trees that were grown before."""
        for tree, values in zip(questions, leaves, strict=True):
            self.sums += values[find_leaves(self._examples, tree)]

    def grow_stage(self, tries: int) -> tuple[Questions, Floats]:
        """Add a stage of trees, with each question the best of `tries`."""
        chosen, chances = self._working_set()
        working = np.empty((len(self._examples), len(chosen)), np.uint8)
        self._workers.share(_take_columns, self._examples, chosen, working)
        questions = np.empty((STAGE, QUESTIONS, 4), np.int32)
        leaves = np.empty((STAGE, LEAVES), np.float32)
        for tree in range(STAGE):
            weights = self._weights()
            shares = weights[chosen] / chances
            questions[tree] = self._grow_tree(working, self._positive[chosen], shares, tries)
            reached = find_leaves(self._examples, questions[tree])
            mass = np.bincount(2 * reached + self._positive, weights, 2 * LEAVES)
            against, in_favour = mass[0::2], mass[1::2]
            leaves[tree] = SHRINKAGE * (in_favour - against) / (in_favour + against + 0.002)
            self.sums += leaves[tree][reached]
        return questions, leaves

    def _weights(self) -> NDArray[np.float64]:
        """The exponential loss, capped. Each class weighs a half."""
        weights = np.empty(len(self.sums))
        for members, sign in ((self._positive, -1), (~self._positive, 1)):
            exponents = sign * self.sums[members]
            capped = np.exp(np.minimum(exponents - np.quantile(exponents, HEAVIEST), 0))
            weights[members] = capped / (2 * capped.sum())
        return weights

    def _working_set(self) -> tuple[NDArray[np.intp], NDArray[np.float64]]:
        """Examples drawn by weight, and the chance that each had."""
        chances = np.minimum(self._weights() * WORKING_SET, 1)
        chosen = np.flatnonzero(self._random.random(len(chances)) < chances)
        return chosen, chances[chosen]

    def _grow_tree(
        self, examples: Examples, positive: NDArray[np.bool_], weights: NDArray, tries: int
    ) -> Questions:
        whole_weights = (weights * (2**30 / weights.sum())).astype(np.int32)
        tree = np.zeros((QUESTIONS, 4), np.int32)
        for depth in range(TREE_DEPTH):
            nodes = 2**depth
            # The questions still to come send everything the same way.
            tree[nodes - 1 :, 3] = 510
            node_of = find_leaves(examples, tree) >> (TREE_DEPTH - depth)
            groups = (2 * node_of + positive).astype(np.uint16)
            pairs = draw_pairs(self._span, tries, self._random)
            gains, thresholds = np.empty((tries, nodes)), np.empty((tries, nodes), np.int32)
            self._workers.share(
                _try_pairs, examples, groups, whole_weights, pairs, gains, thresholds
            )
            best = gains.argmax(axis=0)
            tree[nodes - 1 : 2 * nodes - 1, :3] = pairs[best]
            tree[nodes - 1 : 2 * nodes - 1, 3] = thresholds[best, np.arange(nodes)]
        return tree


def draw_pairs(span: tuple[int, int], count: int, random: np.random.Generator) -> Questions:
    """Questions without thresholds: two cells of one channel, near or mirrored, and a sign.

    Sums pool a channel over more of the window. Differences take out what neighbours share, as
    decorrelating filters do (Nam, Dollár and Han, 2014), and find edges and symmetry.
    """
    columns, rows = span
    cell = random.integers(0, span, (count, 2))
    reach = random.choice([1.0, 2.0, 4.0], (count, 1))
    other = cell + np.rint(random.normal(size=(count, 2)) * reach).astype(np.int64)
    mirrored = random.random(count) < 0.15
    other[mirrored] = cell[mirrored] * (-1, 1) + (columns - 1, 0)
    other = other.clip(0, (columns - 1, rows - 1))
    channel = random.integers(0, DEPTH, count)
    subtract = (random.random(count) < 0.5) & (other != cell).any(axis=1)
    first, second = ((at[:, 1] * columns + at[:, 0]) * DEPTH + channel for at in (cell, other))
    return np.column_stack([first, second, 255 * subtract]).astype(np.int32)


@kernel
def find_leaves(examples: Examples, tree: Questions) -> NDArray[np.uint8]:
    """The leaf that each example reaches."""
    at = np.zeros(examples.shape[1], np.uint8)
    # Putting every question to every example vectorises, which following each one's path does not.
    for number in range(QUESTIONS):
        first, second = examples[tree[number, 0]], examples[tree[number, 1]]
        flip, threshold = tree[number, 2], tree[number, 3]
        for index in range(len(at)):
            following = 2 * number + 1 + (first[index] + (second[index] ^ flip) > threshold)
            at[index] = following if at[index] == number else at[index]
    for index in range(len(at)):
        at[index] -= QUESTIONS
    return at


@kernel
def _take_columns(
    examples: Examples, chosen: NDArray[np.intp], taken: Examples, part: int, parts: int
) -> None:
    for feature in range(part, len(examples), parts):
        source, target = examples[feature], taken[feature]
        for index in range(len(chosen)):
            target[index] = source[np.uint64(chosen[index])]


@kernel
def _try_pairs(
    examples: Examples,
    groups: NDArray[np.uint16],
    weights: NDArray[np.int32],
    pairs: Questions,
    gains: NDArray[np.float64],
    thresholds: NDArray[np.int32],
    part: int,
    parts: int,
) -> None:
    """Each pair's best threshold in each node. A group is 2 * node, plus 1 for a positive."""
    nodes = gains.shape[1]
    slots = np.empty(len(groups), np.uint16)
    histograms = np.empty(2 * nodes * BINS, np.int32)
    for pair in range(part, len(pairs), parts):
        first, second, flip = examples[pairs[pair, 0]], examples[pairs[pair, 1]], pairs[pair, 2]
        for index in range(len(slots)):
            value = np.uint16(first[index] + (second[index] ^ flip))
            slots[index] = groups[index] * BINS + value // BIN_WIDTH
        histograms[:] = 0
        for index in range(len(slots)):
            histograms[slots[index]] += weights[index]
        for node in range(nodes):
            gains[pair, node], last = _best_cut(histograms[2 * node * BINS : (2 * node + 2) * BINS])
            thresholds[pair, node] = min((last + 1) * BIN_WIDTH - 1, 510)


@kernel
def _best_cut(histograms: NDArray[np.int32]) -> tuple[float, int]:
    """The cut of least squared error: its gain, and the last bin below it."""
    against, in_favour = histograms[:BINS], histograms[BINS:]
    mass, balance = in_favour.sum() + against.sum(), in_favour.sum() - against.sum()
    best, first, last, low_mass, low_balance = -1.0, 0, 0, 0, 0
    for cut in range(BINS):
        if in_favour[cut] + against[cut]:
            low_mass += in_favour[cut] + against[cut]
            low_balance += in_favour[cut] - against[cut]
            high_mass, high_balance = mass - low_mass, balance - low_balance
            gain = low_balance**2 / (low_mass + 1) + high_balance**2 / (high_mass + 1)
            if gain > best:
                best, first, last = gain, cut, cut
        elif last == cut - 1:
            last = cut
    return best, (first + last) // 2  # the middle of a gap between the classes
