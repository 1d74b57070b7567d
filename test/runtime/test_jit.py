import os
import subprocess
import sys
from pathlib import Path

import pytest
from networks import network

STEP = """
from active_sampling_ros.runtime.jit import inlined
from active_sampling_ros.constants import DEPTH
@inlined
def step(): return DEPTH + {}
"""
CALLER = """
from active_sampling_ros.runtime.jit import kernel
from active_sampling_ros.step import step
@kernel
def call(): return step()
"""
PROGRAM = """
import sys, active_sampling_ros
active_sampling_ros.__path__.append(sys.argv[1])
from active_sampling_ros.caller import call
print(call(), sum(call.stats.cache_hits.values()))
"""
WARM_NETWORK = """
import sys
from numba.core import event
from networks import rectangles
from active_sampling_ros import Pipeline

pipeline = Pipeline(model=sys.argv[1], track=True)
pipeline.warm_up()
image = rectangles([("red", (30, 60, 60, 100)), ("blue", (180, 90, 260, 200))])
with event.install_recorder("numba:compiler_lock") as loads:
    for change in ({}, {"budget": 200, "targets": ["red"]}, {"region": (0, 0, 0.7, 1)}):
        pipeline.update(**change)
        for frame in (image, image, image[:, :, 1]):
            pipeline.detect(frame)
print(len(loads.buffer))
"""
WARM = """
import sys
from numba.core import event
from active_sampling_ros import Pipeline
from active_sampling_ros.demo.clip import read_clip

frames = [frame[::2, ::2] for frame in read_clip()[20:23]]
for sampler in ("active", "sliding", "mspw", "paper"):
    pipeline = Pipeline(sys.argv[1], sampler=sampler, track=True)
    pipeline.warm_up()
    with event.install_recorder("numba:compiler_lock") as loads:
        for change in ({"budget": 400}, {"threads": 2, "min_height": 60}, {"deadline_ms": 0.5}):
            pipeline.update(**change)
            for frame in (*frames, frames[0][:, :, 1]):
                pipeline.detect(frame)
    print(sampler, len(loads.buffer))
"""


def test_no_kernel_is_loaded_after_warming_a_network_up(tmp_path):
    program = [sys.executable, "-c", WARM_NETWORK, network(tmp_path / "best.onnx", "yolox")]
    assert subprocess.check_output(program, cwd=Path(__file__).parents[1]).split() == [b"0"]


@pytest.mark.parametrize("detector", ["hog", "channels", "hos"])
def test_no_kernel_is_loaded_after_warming_up(detector):
    loads = subprocess.check_output([sys.executable, "-c", WARM, detector], text=True)
    assert loads.splitlines() == ["active 0", "sliding 0", "mspw 0", "paper 0"]


def test_kernels_are_cached_outside_a_read_only_package_and_never_stale(tmp_path):
    (tmp_path / "caller.py").write_text(CALLER)
    (tmp_path / "__pycache__").write_text("a file in the way, which stops root too")
    environment = {**os.environ, "XDG_CACHE_HOME": str(tmp_path / "cache")}
    environment.pop("NUMBA_CACHE_DIR", None)

    def answer_and_cache_hits(value, constant=0):
        (tmp_path / "constants.py").write_text(f"DEPTH = {constant}")
        (tmp_path / "step.py").write_text(STEP.format(value))
        command = [sys.executable, "-c", PROGRAM, str(tmp_path)]
        return subprocess.check_output(command, env=environment, text=True).split()

    assert answer_and_cache_hits(1) == ["1", "0"]
    assert answer_and_cache_hits(1) == ["1", "1"]
    assert answer_and_cache_hits(2) == ["2", "0"]
    assert answer_and_cache_hits(2, constant=10) == ["12", "0"]
