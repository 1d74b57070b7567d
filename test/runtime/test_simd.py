"""Each vector operation against NumPy, and the checked mode."""

import os
import subprocess
import sys

import numba
import numpy as np
import pytest

from active_sampling_ros.runtime import shuffles, simd
from active_sampling_ros.runtime.simd import LANES, convert, load, store

RANDOM = np.random.default_rng(0)
PAST_THE_END = """
import numba, numpy as np
from active_sampling_ros.runtime.simd import element, load, load_word, store

@numba.njit
def touch(values, how, at):
    if how == 0: load(values, at, 8)
    if how == 1: store(values, at, load(values, 0, 8))
    if how == 2: element(values, at)
    if how == 3: load_word(values, at)

for how, last in enumerate([12, 12, 19, 16]):
    for at in (-1, 0, last, last + 1):
        try:
            touch(np.zeros((2, 10), np.int16), how, at)
            print(end=".")
        except IndexError:
            print(end="x")
"""


@numba.njit
def on_floats(a, b, out):
    x, y = load(a, 1, LANES), load(b, 0, LANES)  # no load need be aligned
    results = (
        *(x + y, x - 2, 3 * y, x / y, abs(x), simd.sqrt(abs(x)), simd.rounded(x)),
        *(simd.minimum(x, y), simd.maximum(x, 0), simd.where(x > y, x, 7)),
        *(simd.squared_length(x, y), simd.repeat(simd.total(x)), simd.repeat(x[3])),
        convert(convert(x, np.int32), np.float32),
        *shuffles.deal_pairs(x, y),
    )
    for row, result in enumerate(results):
        store(out, row * LANES, result)


@numba.njit
def on_integers(a, b, out):
    x, y = convert(load(a, 0, LANES), np.int32), convert(load(b, 0, LANES), np.int32)
    results = (
        *(x * y, x >> 2, x & 5, simd.where((x < y) & (x != 0), x, y), simd.where(x == x, y, 0)),
        convert(convert(x, np.uint8), np.int32),
        simd.pair_products(load(a, 0, 16), load(b, 0, 16)),
        simd.vector((x[7], x[6], x[5], x[4], y[0], y[1], y[2], y[3])),
    )
    for row, result in enumerate(results):
        store(out, row * LANES, result)
    return simd.element(a, 5), simd.load_word(a, 3)


def test_float_operations_equal_numpys():
    for a, y in zip(*(RANDOM.normal(0, 9, (20, n)).astype("f4") for n in (9, 8)), strict=True):
        x = a[1:]
        expected = [
            *(x + y, x - 2, 3 * y, x / y, abs(x), np.sqrt(abs(x)), np.rint(x)),
            *(np.minimum(x, y), np.maximum(x, 0), np.where(x > y, x, 7)),
            *(x * x + y * y, np.full(8, x.sum()), np.full(8, x[3]), np.trunc(x)),
            *(np.r_[x, y][np.array([0, 1, 8, 9, 4, 5, 12, 13]) + pair] for pair in (0, 2)),
        ]
        on_floats(a, y, out := np.empty((len(expected), LANES), np.float32))
        assert out == pytest.approx(np.array(expected), rel=1e-5, abs=1e-5)


def test_integer_operations_equal_numpys():
    for a, b in RANDOM.integers(-30000, 30000, (20, 2, 16), np.int16):
        x, y = a[:8].astype(int), b[:8].astype(int)
        expected = [
            *(x * y, x >> 2, x & 5, np.where((x < y) & (x != 0), x, y), y, x % 256),
            (a.astype(int) * b).reshape(8, 2).sum(1),
            np.r_[x[:3:-1], y[:4]],
        ]
        scalars = on_integers(a, b, out := np.empty((len(expected), LANES), np.int32))
        assert np.array_equal(out, expected)
        assert scalars == (a[5], a[3:7].view(np.int64)[0])


@numba.njit
def on_words(a, b, out):
    x, y = load(a, 0, 16), load(b, 0, 16)
    simd.prefetch(a, 10**9)
    picked = shuffles.picked(convert(x, np.uint8), convert(y & 15, np.uint8))
    results = (
        *(abs(x), simd.high_product(x, -12345), convert(picked, np.int16)),
        *shuffles.dealt(shuffles.joined(x, y), 2),
        *shuffles.zipped(x, y),
    )
    for row, result in enumerate(results):
        store(out, row * 16, result)


def test_word_operations_equal_numpys():
    for x, y in RANDOM.integers(-30000, 30000, (20, 2, 16), np.int16):
        expected = [
            *(abs(x), x.astype(int) * -12345 >> 16, x[y & 15] % 256),
            *np.r_[x, y].reshape(16, 2).T,
            *np.column_stack([x, y]).reshape(2, 16),
        ]
        on_words(x, y, out := np.empty((len(expected), 16), np.int16))
        assert np.array_equal(out, expected)


def test_a_processor_without_a_byte_shuffle_gets_the_same():
    test = f"{__file__}::test_word_operations_equal_numpys"
    plain = os.environ | {"NUMBA_CPU_NAME": "generic"}
    subprocess.run([sys.executable, "-m", "pytest", "-q", test], env=plain, check=True)


def test_the_checked_mode_refuses_what_lies_outside_an_array():
    checked = os.environ | {"NUMBA_BOUNDSCHECK": "1"}
    printed = subprocess.check_output([sys.executable, "-c", PAST_THE_END], env=checked, text=True)
    assert printed == "x..x" * 4
