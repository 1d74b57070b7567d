"""Transitions, starting and stopping."""

import signal

import numpy as np
import pytest
from bond.msg import Status
from diagnostic_msgs.msg import DiagnosticStatus
from lifecycle_msgs.msg import Transition
from moody import BLOCK
from samples import boxes_of, image, names_of, plain

from active_sampling_ros import Pipeline


@pytest.mark.parametrize(("entry", "sampler"), [("mspw", "mspw"), ("sliding_window", "sliding")])
def test_each_node_starts_itself_with_its_own_sampler(start, people, entry, sampler):
    node = start(entry, budget=3000)
    camera = node.connect(node.camera(), plain())
    assert (node.state(), node.get("sampler"), node.get("track")) == ("active", sampler, True)
    expected = Pipeline(sampler=sampler, budget=3000, track=True).detect(people).boxes
    np.testing.assert_allclose(boxes_of(node.ask(camera, image(people))), expected, atol=1e-3)
    assert node.stop(signal.SIGINT if sampler == "mspw" else signal.SIGTERM) == 0


def test_every_transition(rig, start, people):
    node = start(autostart=False)
    camera = node.camera()
    assert node.state() == "unconfigured"
    threads = []
    for _ in range(3):
        assert node.change("configure")
        assert node.state() == "inactive"
        assert not rig.node.count_subscribers(camera.topic_name)
        assert node.change("activate")
        node.connect(camera, plain())
        assert node.ask(camera, image(people)).detections
        assert node.change("deactivate")
        node.wait_for(lambda: not rig.node.count_subscribers(camera.topic_name), "no subscriber")
        assert node.change("cleanup")
        assert node.state() == "unconfigured"
        threads.append(node.usage("Threads"))
    assert threads[-1] <= threads[0]

    for invalid in (Transition.TRANSITION_ACTIVATE, Transition.TRANSITION_CLEANUP, 99, "fly"):
        assert not node.change(invalid)
    assert node.status().message == "Unconfigured"
    assert all(node.change(step) for step in ("configure", "activate", "shutdown"))
    assert node.state() == "finalized"
    assert node.stop() == 0


def test_it_keeps_a_bond_while_it_is_active(rig, start):
    node = start(autostart=False, use_sim_time=True)
    beats, instances = rig.listen(Status, f"{node.namespace}/bond").heard, set()
    assert node.change("configure")
    assert not beats
    for _ in range(2):
        assert node.change("activate")
        node.wait_for(lambda: len(beats) >= 5, "heartbeats")
        assert node.change("deactivate")
        node.wait_for(lambda: not beats[-1].active, "the bond's end")
        rig.spin(0.3)
        assert [beat.active for beat in beats] == [True] * (len(beats) - 1) + [False]
        assert {beat.id for beat in beats} == {"active_sampling"}
        instances |= {beat.instance_id for beat in beats}
        beats.clear()
    assert len(instances) == 2


def test_a_reactivation_forgets_the_frames_before(start, people):
    node = start(budget=1500)
    camera = node.connect(node.camera(), plain())
    for shift in range(0, 40, 4):
        node.ask(camera, image(np.roll(people, shift, 1)))
    assert node.change("deactivate")
    node.wait_for(lambda: not camera.get_subscription_count(), "no subscriber")
    assert node.change("activate")
    before = len(node.answers)
    node.connect(camera, image(people))
    found = Pipeline(budget=1500, track=True).detect(people)
    np.testing.assert_allclose(boxes_of(node.answers[before]), found.boxes, atol=1e-3)
    assert [int(detection.id) for detection in node.answers[before].detections] == list(found.ids)


def test_a_failed_configure_gives_its_reason_and_can_be_tried_again(start):
    node = start(autostart=False, detector="sonar")
    assert not node.change("configure")
    assert "there is no detector 'sonar'" in node.log
    assert "there is no detector 'radar'" in node.set(detector="radar").reason
    assert node.set(detector="hog", model="/no/such/model.npz").successful
    assert not node.change("configure")
    assert node.state() == "unconfigured"
    status = node.status(lambda status: "/no/such/model.npz" in status.message)
    assert status.level == DiagnosticStatus.ERROR
    assert node.set(model="").successful
    assert node.change("configure")
    assert node.status(lambda status: status.message == "Inactive").level == DiagnosticStatus.OK


@pytest.mark.parametrize(
    ("parameters", "reason"),
    [
        ({"model": "/no/such/model.npz"}, "/no/such/model.npz"),
        ({"budget": -5}, "budget must be from 0"),
        ({"track": "sometimes"}, "track"),
    ],
)
def test_a_node_that_cannot_start_exits_with_its_reason(start, parameters, reason):
    node = start(**parameters)
    assert node.process.wait(180) > 0
    assert reason in node.log


def test_stopping_in_mid_frame_publishes_nothing(rig, start, plugins, tmp_path):
    gate = tmp_path / "gate"
    node = start(environment=plugins, detector="moody", model=gate)
    camera = node.connect(node.camera(), plain())

    camera.publish(plain(BLOCK, "held"))
    node.wait_for_log("blocked")
    camera.publish(plain(name="waiting"))
    node.status(lambda x: int(x.figures["received_frames"]) > int(x.figures["answered_frames"]))
    assert node.change("deactivate")
    node.wait_for(lambda: not camera.get_subscription_count(), "no subscriber")
    assert node.change("activate")
    gate.touch()
    node.connect(camera, plain())

    camera.publish(plain(BLOCK, "held"))
    node.wait_for_log("blocked", times=2)
    assert node.change("shutdown")
    gate.touch()
    node.wait_for(lambda: not gate.exists(), "the frame to end")
    assert node.stop() == 0
    rig.spin(0.2)
    assert not {"held", "waiting"} & set(names_of(node.answers))


def test_ctrl_c_ends_a_node_whose_plugin_hangs(start, plugins, tmp_path):
    node = start(environment=plugins, detector="moody", model=tmp_path / "never")
    node.connect(node.camera(), plain()).publish(plain(BLOCK))
    node.wait_for_log("blocked")
    assert node.stop() == 0
