"""Changing the detector, the model and the sampler while the node runs."""

from importlib.resources import files

import numpy as np
import pytest
from rclpy.parameter import Parameter
from samples import boxes_of, image, plain

from active_sampling_ros import Pipeline

HOG, CARS = (
    str(files("active_sampling_ros") / "models" / x) for x in ("hog_people.npz", "hos_cars.npz")
)
SCENE = [("red", (40, 60, 140, 200)), ("blue", (300, 100, 420, 260))]
# numba takes this lock to compile a kernel, and to load one from its cache.
TELL_OF_COMPILING = """
import threading
from numba.core import event
class Teller(event.Listener):
    def on_start(self, _):
        if threading.current_thread().name == "worker":
            print("compiling in mid-frame", flush=True)
    def on_end(self, _):
        pass
event.register("numba:compiler_lock", Teller())
"""
TELL_OF_COLLECTING = """
import gc
gc.unfreeze = lambda unfreeze=gc.unfreeze: print("collecting everything", flush=True) or unfreeze()
"""


@pytest.fixture(scope="module")
def running(rig):
    node = rig.start(track=False, prelude=TELL_OF_COMPILING + TELL_OF_COLLECTING)
    return node, node.connect(node.camera(), plain())


@pytest.fixture
def node(running):
    node = running[0]
    reset = {"detector": "channels", "model": "", "sampler": "active", "targets": "", "budget": 0}
    assert node.set(**reset).successful
    yield node
    assert "Traceback" not in node.log


@pytest.fixture
def camera(running):
    return running[1]


def assert_runs(node, camera, picture, detector):
    assert node.get("detector") == detector
    expected = Pipeline(detector).detect(picture).boxes
    np.testing.assert_allclose(boxes_of(node.ask(camera, image(picture))), expected, atol=1e-3)


def test_a_model_alone_changes_both_and_is_not_overridden_in_silence(node, camera, people):
    assert node.set(model=HOG).successful
    assert_runs(node, camera, people, "hog")
    refusal = node.set(detector="hos")
    assert not refusal.successful
    assert "is for hog" in refusal.reason
    assert "set model" in refusal.reason
    assert_runs(node, camera, people, "hog")
    assert node.set(model="").successful
    assert_runs(node, camera, people, "channels")
    assert node.set(detector="hog").successful
    assert_runs(node, camera, people, "hog")


def test_a_model_that_lacks_the_targets_is_refused(node, camera, people):
    assert node.set(targets=["person"]).successful
    refusal = node.set(model=CARS)
    assert "targets has 'person', but this model finds car; first change targets" in refusal.reason
    assert node.get("model") == ""
    assert_runs(node, camera, people, "channels")
    assert node.set(model=CARS, targets="car").successful
    assert node.get("detector") == "hos"


def test_only_a_change_that_loads_holds_up_the_frames_to_collect_garbage(node):
    before = node.log.count("collecting everything")
    assert node.set(sampler="active", detector="channels", model="").successful
    assert not node.set(detector="nonesuch").successful
    assert node.log.count("collecting everything") == before
    assert node.set(detector="hog").successful
    assert node.log.count("collecting everything") == before + 1


def test_a_network_labels_each_box_and_takes_targets(node, camera, tmp_path):
    networks = pytest.importorskip("networks", reason="it needs the networks extra")
    networks.network(tmp_path / "best.onnx", "v8")
    scene = image(networks.rectangles(SCENE))
    assert node.set(model=str(tmp_path / "best.onnx")).successful
    assert node.get("detector") == "onnx"
    for targets, labels in [
        ("", {"red", "blue"}),
        (["blue"], {"blue"}),
        ("red, blue", {"red", "blue"}),
        ("red", {"red"}),
        ([], {"red", "blue"}),
    ]:
        assert node.set(targets=targets).successful
        found = node.ask(camera, scene).detections
        assert {x.results[0].hypothesis.class_id for x in found} == labels
    assert "mspw" in node.set(sampler="mspw").reason


@pytest.mark.parametrize("detector", ["channels", "hog", "hos"])
def test_no_live_change_compiles_in_mid_frame(node, camera, people, detector):
    changes = [{"detector": detector, "track": True}, {"budget": 1}, {"budget": 0, "threads": 2}]
    changes += [{"sampler": name} for name in ("sliding", "mspw", "paper")]
    changes += [{"sampler": "active", "deadline_ms": 1}, {"deadline_ms": 0, "min_height": 80}]
    changes += [{"min_height": 0, "threads": 1, "track": False}]
    before = node.log.count("compiling in mid-frame")
    for change in changes:
        assert node.set(**change).successful
        for encoding in ("bgr8", "bgr8", "mono8"):
            node.ask(camera, image(people[100:340, 200:520], encoding))
        assert node.log.count("compiling in mid-frame") == before, change


def test_the_old_model_answers_while_the_new_one_loads_and_each_is_freed(start, plugins, tmp_path):
    node = start(environment=plugins, detector="moody", model=tmp_path / "first")
    camera = node.connect(node.camera(), plain())
    change = Parameter("model", value=str(tmp_path / "slow")).to_parameter_msg()
    reply = node.request("set_parameters", parameters=[change])
    node.wait_for_log("loading slowly")
    node.ask(camera, plain())
    assert node.status().figures
    assert node.get("model").endswith("first")
    assert not reply.done()
    (tmp_path / "slow").touch()
    node.wait_for(reply.done, "the reply")
    assert reply.result().results[0].successful
    assert "freed first" in node.log
    node.ask(camera, plain())

    assert "freed slow" not in node.log
    assert node.change("deactivate")
    assert node.change("cleanup")
    assert "freed slow" in node.log


def test_ctrl_c_ends_a_node_that_is_loading(start, plugins, tmp_path):
    node = start(environment=plugins, detector="moody", model=tmp_path / "first")
    node.wait_for_log("Listening")
    change = Parameter("model", value=str(tmp_path / "slow")).to_parameter_msg()
    node.request("set_parameters", parameters=[change])
    node.wait_for_log("loading slowly")
    node.process.terminate()
    (tmp_path / "slow").touch()
    assert node.process.wait(60) == 0
