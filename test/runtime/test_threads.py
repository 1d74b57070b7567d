import subprocess
import sys

import pytest

from active_sampling_ros.runtime.threads import Workers

FORK = """
import os, signal, numpy
from active_sampling_ros import Pipeline

image = numpy.random.default_rng(0).integers(0, 256, (480, 640), "uint8")
pipeline = Pipeline("hog", threads=2)
before = pipeline.detect(image).trace.responses
if not (child := os.fork()):
    signal.alarm(60)
    os._exit(not numpy.array_equal(pipeline.detect(image).trace.responses, before))
assert os.waitpid(child, 0)[1] == 0
"""


def test_a_forked_child_can_search_on_two_threads():
    subprocess.run([sys.executable, "-c", FORK], check=True)


def test_every_part_is_done_once_and_a_fault_reaches_the_caller():
    workers = Workers(3)
    assert workers.share(lambda x, part, parts: (x, part, parts), 7) == [
        (7, n, 3) for n in range(3)
    ]
    with pytest.raises(ZeroDivisionError):
        workers.share(lambda part, parts: 1 / (part - 2))
