import numpy as np
import pytest

from active_sampling_ros.runtime.ranking import top_k


@pytest.mark.parametrize("count", [-2, 0, 1, 17, 50, 99])
def test_top_k_is_the_start_of_a_stable_sort(count):
    values = np.random.default_rng(0).integers(0, 9, 50).astype(np.float32)
    expected = np.argsort(-values, kind="stable")[: max(count, 0)]
    assert top_k(values, count).tolist() == expected.tolist()
