"""The Hit-or-Shift detector against plain NumPy, and its model file's checks."""

import copy
import math
import subprocess
import sys
from dataclasses import replace
from itertools import product
from random import Random

import cv2
import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from active_sampling_ros import InputError, Pipeline
from active_sampling_ros.detectors.hos import HosDetector
from active_sampling_ros.detectors.hos.features import MAX_PIECES, PATTERNS, REACH
from active_sampling_ros.detectors.hos.filters import GREY, OPERATIONS, Filter, Filtered
from active_sampling_ros.detectors.hos.frame import LEAST_ROOM, MOST_SCREENED
from active_sampling_ros.detectors.hos.hypotheses import (
    KERNELS,
    MasterHypothesis,
    Rings,
    WeakHypothesis,
    correlation,
)
from active_sampling_ros.detectors.hos.objectness import halo, margin
from active_sampling_ros.detectors.hos.planes import phases_of, planes_of
from active_sampling_ros.detectors.hos.predictions import CONTRAST_FLOOR, NO_PEAK
from active_sampling_ros.detectors.hos.prior import high_ground, prior_map, prior_table
from active_sampling_ros.detectors.hos.structure import Structure
from active_sampling_ros.detectors.model_file import Model
from active_sampling_ros.geometry.windows import Geometry, WindowSpace
from active_sampling_ros.runtime.threads import Workers
from active_sampling_ros.training.hos.grammar import RichGrammar


def texture(height, width, seed=0):
    noise = np.random.default_rng(seed).integers(0, 256, (height, width, 3), np.uint8)
    return cv2.GaussianBlur(noise, (3, 3), 0)


def random_model(kernel="cylindrical", radius=3.0, seed=0):
    grammar = RichGrammar(Random(seed), rotate=bool(seed % 2), colour=True)
    filters = (GREY, *(grammar.filter() for _ in range(3)))
    features = [grammar.feature(range(4)) for _ in range(6)]
    planes = plain_planes(texture(40, 40), filters)

    def theta(feature, share):
        return max(float(np.quantile(plain_feature(feature, planes), share)), -1e8) + 0.0013

    features += [grammar.variation(x, theta(x, 0.4), range(4)) for x in features[:4]]
    hypotheses = [WeakHypothesis(x, theta(x, 0.95), 0.5, 0.25) for x in features]
    details = MasterHypothesis(filters, tuple(hypotheses), kernel, radius).to_json()
    details |= {"prior_rounds": 3, "prior_threshold": -1.0, "scale_agreement": 2}
    details |= {"screen_rounds": 6, "screen_threshold": -1.0}
    geometry = Geometry((1, 1), (-4, -4, 5, 5), 1, 1.4, 0, 1.0, 1.0)
    return Model("hos", "thing", geometry, 0.0, 0.5, details=details)


def plain_planes(image, filters):
    """The filtered images, and then the axis in degrees."""
    filtered = Filtered(image)
    axes = (np.log2(filtered.structure.axes.astype(float)) + 0.5) * 180 / 16
    return [*(filtered[node].astype(float) for node in filters), axes]


def plain_rectangles(term, degrees, steered):
    cosine, sine = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    for column, row, columns, rows, weight in PATTERNS[term.pattern]:
        sides = np.array([columns * term.width, rows * term.height], float)
        pieces = min(int(sides.max() / sides.min() + 0.25), MAX_PIECES)
        pieces = pieces if steered and degrees % 90 else 1
        step = np.eye(2)[sides.argmax()] * sides / pieces
        across, down = sides - step * (pieces - 1)
        width = round(across ** (cosine**2) * down ** (sine**2))
        height = round(across ** (sine**2) * down ** (cosine**2))
        for piece in np.arange(pieces) - (pieces - 1) / 2:
            x, y = (column * term.width + term.x, row * term.height + term.y) + piece * step
            left = math.floor(x * cosine - y * sine - width / 2 + 1.001)
            top = math.floor(x * sine + y * cosine - height / 2 + 1.001)
            yield (
                term.filter,
                left,
                top,
                width,
                height,
                term.sign * weight / pieces / width / height,
            )


def plain_feature(feature, planes):
    def term(haar, angle):
        total = 0.0
        for index, left, top, width, height, weight in plain_rectangles(
            haar, angle, feature.steered
        ):
            sums = cv2.boxFilter(planes[index], -1, (width, height), anchor=(0, 0), normalize=False)
            total = total + weight * np.roll(sums, (-top, -left), (0, 1))
        return total

    joins = {
        "mean": lambda a, b: (a + b) / 2,
        "difference": np.subtract,
        "product": np.multiply,
        "gated": lambda a, b: np.where(b * feature.sign < feature.gate, -1e20 * feature.sign, a),
        "contrast": lambda a, b: (a - b) / (abs(a) + abs(b) + CONTRAST_FLOOR),
    }
    turned = [[term(haar, angle) for haar in feature.terms] for angle in feature.angles]
    joined = [joins[feature.join](*terms) if len(terms) == 2 else terms[0] for terms in turned]
    if feature.steered:
        apart = np.array([abs((planes[-1] - angle + 90) % 180 - 90) for angle in feature.angles])
        joined = np.where(apart < apart.min(0) + 1e-6, joined, -np.inf)
    return feature.sign * np.max(joined, 0)


def plain_responses(master, image):
    """Equations 2 to 4."""
    border = margin(Rings.of(master.kernel, master.radius))
    padded = cv2.copyMakeBorder(image, *[border] * 4, cv2.BORDER_REFLECT)
    planes = plain_planes(padded, master.filters)
    total = np.zeros(planes[0].shape)
    for feature, theta, alpha, shift in master.hypotheses:
        values = plain_feature(feature, planes).round(7)
        first_best = sliding_window_view(values, (3, 3)).reshape(-1, 9).argmax(1)
        peaks = np.pad(first_best.reshape(np.subtract(values.shape, 2)) == 4, 1) & (values >= theta)
        found = np.zeros_like(total)
        if feature.dense:
            peaks = values >= theta
        for offset in product(range(-4, 5), repeat=2):
            weight = np.rint(8 * correlation(master.kernel, np.hypot(*offset), master.radius)) / 8
            found = np.maximum(found, weight * np.roll(peaks, offset, (0, 1)))
        total += np.where(found > 0, alpha * found, -shift)
    return cv2.blur(total, (3, 3))[border:-border, border:-border]


def opened(detector, image, threads=1, **limits):
    space = WindowSpace(detector.geometry, image.shape[1], image.shape[0], **limits)
    return detector.open(image, space, Workers(threads)), space


@pytest.mark.parametrize(("kernel", "radius"), [*product(KERNELS, [3.5]), ("cylindrical", 1.0)])
@pytest.mark.parametrize("seed", [0, 1, 3])
def test_responses_are_the_smoothed_master_hypothesis(kernel, radius, seed):
    detector, image = HosDetector(random_model(kernel, radius, seed)), texture(40, 53, seed)
    frame, space = opened(detector, image)
    responses = frame.score(space.lattice()).reshape(40, 53)
    agree = abs(responses - plain_responses(detector.master, image)) < 0.01
    assert responses.std() > 0.1
    assert agree.mean() > 0.95  # float32 breaks a few ties between neighbours differently


@pytest.mark.parametrize("shape", [(1, 1), (2, 90), (170, 3), (160, 330)])
@pytest.mark.parametrize("radius", [1.0, 4.0, 6.0])
def test_a_response_depends_on_neither_patches_nor_threads(shape, radius):
    detector, image = HosDetector(random_model(radius=radius, seed=1)), texture(*shape)
    frame, space = opened(detector, image, min_height=8, max_height=14)
    windows = space.lattice()
    whole = frame.score(windows)
    frame, _ = opened(detector, image, threads=3, min_height=8, max_height=14)
    random = np.random.default_rng(1)
    for count in (1, 7, 40, 40, 2000):
        chosen = random.integers(0, len(windows), count)
        assert np.array_equal(frame.score(windows[chosen]), whole[chosen])


def test_a_region_changes_no_response_and_confines_the_prior():
    detector, image = HosDetector(random_model()), texture(100, 120)
    part, space = opened(detector, image, region=(0.3, 0.2, 0.8, 0.6))
    whole, _ = opened(detector, image)
    assert np.array_equal(part.score(space.lattice()), whole.score(space.lattice()))
    assert len(part.prior()) and space.holds(part.prior())


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("radius", [1.0, 1.5, 2.0, 3.4, 6.0])
def test_the_margin_holds_the_priors_halo(kernel, radius):
    master = HosDetector(random_model(kernel, radius)).master
    coarse, fine = prior_table(master, 0, 3, spread=True).rings, master.table().rings
    assert margin(fine) >= REACH + max(2 * halo(coarse), halo(fine))


def test_high_ground_is_the_best_of_every_second_place():
    values = np.random.default_rng(0).normal(size=(9, 13)).astype(np.float32)
    values[:, :2] = NO_PEAK
    x, y = high_ground(values, 5).T
    assert sorted(values[y, x]) == sorted(values[::2, ::2].ravel())[-5:]
    assert [len(high_ground(values, count)) for count in (-3, 0, 999)] == [0, 0, 5 * 6]


def test_the_screen_adds_its_hypotheses_to_the_priors_and_bounds_the_proposals():
    model, image = random_model(radius=1.0, seed=1), texture(250, 300)
    model.details.update(prior_threshold=-1e9, screen_threshold=-1e9, scale_agreement=0)
    detector = HosDetector(model)
    windows, heights = opened(detector, image)[0].proposals()
    border = margin(Rings.of("cylindrical", 1.0))
    padded = cv2.copyMakeBorder(image, *[border] * 4, cv2.BORDER_REFLECT)
    phases = phases_of(planes_of(padded, detector.master.filters, True))
    whole = np.int32([[border, border, 300, 250]])
    sums = prior_map(phases, prior_table(detector.master, 0, 6), whole, Workers())
    x, y = (windows[:, 1:].T + border) // 2
    assert heights == pytest.approx(sums[y, x], abs=1e-5)
    assert (np.diff(heights) <= 0).all()
    assert 50 < len(windows) <= MOST_SCREENED * LEAST_ROOM


@pytest.mark.parametrize("degrees", [5, 40, 95, 130, 175])
def test_the_axis_runs_across_stripes_whatever_their_contrast(degrees):
    y, x = np.mgrid[:60, :60]
    waves = np.sin(
        (x * math.cos(math.radians(degrees)) + y * math.sin(math.radians(degrees))) / 1.5
    )
    strong, faint = (Structure.of(np.uint8(128 + height * waves)) for height in (120, 40))
    inside = np.s_[12:-12, 12:-12]
    for each in (strong, faint):
        assert (each.axes[inside] == 1 << degrees * 16 // 180).all()
        assert each.ends[inside].max() < 0.1 * each.sides[inside].mean()
    assert faint.sides[inside].mean() == pytest.approx(strong.sides[inside].mean(), rel=0.2)
    assert faint.relief[inside].std() == pytest.approx(strong.relief[inside].std(), rel=0.2)


def test_the_prior_is_the_first_hypotheses_at_every_second_location():
    model = random_model(radius=1.0, seed=1)
    for hypothesis in model.details["hypotheses"]:
        hypothesis[0][4] = True  # dense, since peaks are those of the coarser grid
    master, image = HosDetector(model).master, texture(70, 91)
    phases, partial = phases_of(planes_of(image, master.filters, True)), np.zeros((70, 91))
    for feature, theta, alpha, shift in master.hypotheses[:6]:
        values = plain_feature(feature, plain_planes(image, master.filters))
        partial += np.where(values >= theta, alpha, -shift)
    prior = prior_map(phases, prior_table(master, 0, 6), np.int32([[16, 16, 59, 38]]), Workers())
    assert prior[8:27, 8:38] == pytest.approx(
        cv2.blur(partial[::2, ::2], (3, 3))[8:27, 8:38], abs=1e-5
    )


def test_a_scored_windows_neighbours_are_cheap():
    frame, _ = opened(HosDetector(random_model()), texture(100, 120))
    windows = np.array([[0, 50, 20], [0, 51, 21], [0, 90, 30]], np.int32)
    first, second, third = np.diff(frame.running_cost(windows), prepend=0)
    assert first == third > 100 and second == 1
    frame.score(windows[:1])
    assert frame.cost(windows).tolist() == [1, 1, third]


def test_quadratic_correlation_is_the_overlap_of_two_bumps():
    y, x = np.mgrid[-1:3:0.005, -1:3:0.005]

    def bump(centre):
        return np.maximum(1 - (x - centre) ** 2 - y**2, 0)

    for distance in (0, 0.3, 1.0, 1.7, 2.0):
        overlap = (bump(0) * bump(distance)).sum() / (bump(0) ** 2).sum()
        assert correlation("quadratic", distance, 2.0) == pytest.approx(overlap, abs=1e-3)


@pytest.mark.parametrize("percent", [0, 15, 50, 85, 100])
def test_percentile_filter_matches_sorting(percent):
    filtered = Filtered(texture(20, 70))
    squares = sliding_window_view(np.pad(filtered[GREY], 2, "edge"), (5, 5)).reshape(20, 70, 25)
    expected = np.sort(squares)[..., round(percent * 0.24)]
    assert np.array_equal(filtered[Filter("percentile", (2, percent), (GREY,))], expected)


@pytest.mark.parametrize("name", OPERATIONS)
@pytest.mark.parametrize("end", [0, 1])
def test_every_filter_runs_at_the_ends_of_its_ranges(name, end):
    _, _, inputs, ranges = OPERATIONS[name]
    tree = [name, [limits[end] for limits in ranges], [GREY.to_json()] * inputs]
    for image in (texture(31, 33), texture(31, 33)[..., 0].copy()):
        result = Filtered(image)[Filter.from_json(tree)]
        assert (result.shape, result.dtype) == ((31, 33), np.uint8)


def test_whatever_the_grammar_draws_can_be_loaded():
    for seed in range(40):
        model = random_model(seed=seed)
        assert HosDetector(model).master.to_json().items() <= model.details.items()


def nested(depth):
    return ["gradient", [], [nested(depth - 1)]] if depth else GREY.to_json()


@pytest.mark.parametrize(
    ("path", "value", "complaint"),
    [
        (("filters", 0), nested(5), "nested more than"),
        (("filters", 0), ["eval", [], []], "no filter 'eval'"),
        (("filters", 0), ["erode", [500, 1], [GREY.to_json()]], "from 0 to 7"),
        (("filters", 0), ["mean", [], [GREY.to_json()]], "takes 2 input"),
        (("filters",), [GREY.to_json()] * 33, "1 to 32"),
        (("hypotheses",), [], "1 to 4096"),
        (("hypotheses", 0, 0, 0, 0), [4, "box", 1, 1, 0, 0, 1], "filter must be from 0 to 3"),
        (("hypotheses", 0, 0, 0, 0), [0, "box", 5, 5, 11, 0, 1], "larger than the limit"),
        (("hypotheses", 0, 0, 0, 0), [0, "box", 20, 20, 0, 0, 1], "larger than the limit"),
        (("hypotheses", 0, 2), -1.0, "alpha"),
        (("radius",), 400, "radius"),
        (("prior_rounds",), 11, "prior_rounds"),
        (("screen_rounds",), 3, "screen_rounds"),
        (("scale_agreement",), -1, "scale_agreement"),
    ],
)
def test_an_unsafe_model_file_is_refused(tmp_path, path, value, complaint):
    model = random_model()
    put(model.details, path, value)
    model.save(tmp_path / "model.npz")
    with pytest.raises(InputError, match=f"model.npz: .*{complaint}"):
        Pipeline("hos", model=tmp_path / "model.npz")


def put(tree, path, value):
    for key in path[:-1]:
        tree = tree[key]
    tree[path[-1]] = value


def test_any_value_anywhere_in_the_tree_is_refused_or_runs():
    model, random, refused = random_model(seed=1), Random(0), 0
    values = [None, "", "box", [], {}, [[]], True, -1, 0, 1, 3, 12, 0.5, 1e300, 10**400]
    for _ in range(400):
        details = node = copy.deepcopy(model.details)
        path = []
        while isinstance(node, (dict, list)) and node and (not path or random.random() < 0.9):
            path.append(random.choice(list(node) if isinstance(node, dict) else range(len(node))))
            node = node[path[-1]]
        put(details, path, random.choice(values))
        try:
            detector = HosDetector(replace(model, details=details))
        except InputError:
            refused += 1
        else:
            frame, space = opened(detector, texture(9, 9))
            assert np.isfinite(frame.score(space.lattice())).all()
    assert 200 < refused < 400


def test_the_robot_imports_no_training():
    program = (
        "import sys; from active_sampling_ros.detectors.hos import HosDetector; HosDetector();"
        "assert not [name for name in sys.modules if 'training' in name or 'evaluation' in name]"
    )
    subprocess.run([sys.executable, "-c", program], check=True)
