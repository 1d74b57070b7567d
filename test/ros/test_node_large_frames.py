"""Frames that are larger than Fast DDS's default shared memory, from cameras that keep it."""

import os
import re
import signal
from pathlib import Path

import numpy as np
import pytest
from diagnostic_msgs.msg import DiagnosticStatus
from rclpy.utilities import get_rmw_implementation_identifier
from rig import LARGE_FRAMES, camera_process
from samples import names_of, plain

from active_sampling_ros.ros.dds import OWN_SEGMENT

pytestmark = pytest.mark.skipif(
    "fastrtps" not in get_rmw_implementation_identifier(), reason="this is about Fast DDS"
)
ROOMY = int(Path("/proc/sys/net/core/rmem_max").read_text()) >= 2**22
UBUNTUS_BUFFER = """
from active_sampling_ros.ros import dds
dds._widen = lambda receiver: receiver.setsockopt(1, 8, 212992)  # SOL_SOCKET, SO_RCVBUF
"""
# As from a launch process that has a node of its own.
INHERIT_A_SOCKET = """
import contextlib, os, socket
inherited = socket.socket(type=socket.SOCK_DGRAM)
first = 7411 + 250 * int(os.environ["ROS_DOMAIN_ID"])
for port in range(first, first + 200, 2):
    with contextlib.suppress(OSError):
        inherited.bind(("127.0.0.1", port))
"""
CHANGE_LATE = """
import signal
from active_sampling_ros.ros import dds
dds._has_large_sender = lambda: True
signal.signal(signal.SIGUSR1, lambda *_: setattr(dds, "_has_large_sender", lambda: False))
"""
# One that is gone, as after an upgrade, and then one that lacks the function.
OTHER_LIBRARIES = """
from pathlib import Path
from active_sampling_ros.ros import dds
for library in ("/no/such/libfastdds.so", "libc.so.6"):
    dds._fast_dds = lambda: Path(library)
    assert not dds._load_profile("")
"""
not_on_humble = pytest.mark.skipif(
    os.environ.get("ROS_DISTRO") == "humble", reason="there, the profile would reach the network"
)


def segments_of(node):
    """The files of shared memory that the node has mapped, with their sizes."""
    mapped = Path(f"/proc/{node.process.pid}/maps").read_text()
    files = map(Path, re.findall(r"/dev/shm/fast\w+$", mapped, re.MULTILINE))
    return {file: file.stat().st_size for file in files if file.exists()}


@pytest.mark.skipif(not ROOMY, reason="net.core.rmem_max is too small")
def test_an_unchanged_best_effort_camera_gets_through(start):
    node = start(budget=50)
    node.wait_for_log("Listening")
    with camera_process(f"{node.namespace}/image_raw", 1280, 720, rate=15):
        node.wait_for(lambda: len(node.answers) >= 20, "answers", patience=60)
    numbers = [int(name) for name in names_of(node.answers)]
    assert numbers == sorted(set(numbers))
    assert np.median(np.diff(numbers)) == 1
    own = [file for file, size in segments_of(node).items() if size >= OWN_SEGMENT]
    assert node.stop() == 0
    assert any(not file.exists() for file in own), "its room for images is given back"


def test_lost_frames_are_reported_with_their_cure(rig, start):
    node = start(budget=50, prelude=UBUNTUS_BUFFER)
    node.wait_for_log("Listening")
    with camera_process(f"{node.namespace}/image_raw", 1280, 720):

        def losing():
            node.process.send_signal(signal.SIGSTOP)  # so that no machine is quick enough
            rig.spin(0.2)
            node.process.send_signal(signal.SIGCONT)
            rig.spin(0.2)
            return "DDS lost" in node.log

        node.wait_for(losing, "a warning")
        status = node.status(lambda status: "DDS lost" in status.message)
    assert status.level in (DiagnosticStatus.WARN, DiagnosticStatus.ERROR)
    assert int(status.figures["lost_frames"]) > 0
    for said in (status.message, node.log):
        assert "sudo sysctl -w net.core.rmem_max=" in said


@not_on_humble
def test_a_camera_that_loads_the_profile_keeps_its_shared_memory(start):
    node = start(budget=50)
    node.wait_for_log("Listening")
    with camera_process(f"{node.namespace}/image_raw", 1920, 1080, 15, LARGE_FRAMES):
        node.wait_for(lambda: len(node.answers) >= 5, "answers", patience=60)
    assert "over UDP" not in node.log


@not_on_humble
def test_a_users_own_profile_is_kept(start):
    node = start(environment=LARGE_FRAMES)
    node.connect(node.camera(), plain())
    assert "over UDP" not in node.log
    assert max(segments_of(node).values()) >= 32 * 2**20


def test_it_runs_where_fast_dds_cannot_be_called(start):
    node = start(prelude=OTHER_LIBRARIES)
    node.ask(node.connect(node.camera(), plain()), plain())
    assert "over UDP" not in node.log


@pytest.mark.skipif(not ROOMY, reason="net.core.rmem_max is too small")
def test_no_frame_is_lost_or_doubled_while_it_changes_route(rig, start):
    node = start(prelude=INHERIT_A_SOCKET + CHANGE_LATE)
    camera = node.connect(node.camera(), plain())
    node.ask(camera, plain())
    before, sent = int(node.status().figures["received_frames"]), 0
    node.process.send_signal(signal.SIGUSR1)
    while sent < 20:
        node.ask(camera, plain())
        before, sent = before + 1, sent + ("over UDP" in node.log)
    assert int(node.status().figures["received_frames"]) == before
