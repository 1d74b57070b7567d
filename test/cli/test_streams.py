"""Streams, from a camera of the tests' own on the loopback interface."""

import base64
import itertools
import json
import signal
import subprocess
import sys
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import cv2
import numpy as np
import pytest

from active_sampling_ros.cli.main import main
from active_sampling_ros.media import open_source, streams
from active_sampling_ros.runtime.addresses import without_secrets


class Camera(BaseHTTPRequestHandler):
    """MJPEG behind a password. Frame n is grey level n."""

    def do_GET(self):
        if self.headers["Authorization"] != f"Basic {base64.b64encode(b'me:#/@hunter2').decode()}":
            self.send_response(401)
            self.send_header("WWW-Authenticate", 'Basic realm="camera"')
            self.end_headers()
            return
        self.send_response(200)
        self.send_header("Content-Type", "multipart/x-mixed-replace; boundary=frame")
        self.end_headers()
        with suppress(OSError):
            for level in self.server.levels:
                jpeg = cv2.imencode(".jpg", np.full((160, 96, 3), level % 256, np.uint8))[1]
                head = f"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: {len(jpeg)}\r\n\r\n"
                self.wfile.write(head.encode() + jpeg.tobytes() + b"\r\n")
                if self.server.closing.wait(0.002):
                    return
            if self.server.stalls:
                self.server.closing.wait()

    def log_message(self, *_):
        pass


@pytest.fixture
def camera():
    with ThreadingHTTPServer(("127.0.0.1", 0), Camera) as server:
        server.levels, server.stalls, server.closing = itertools.count(), False, threading.Event()
        server.shown = f"http://127.0.0.1:{server.server_port}/video"
        server.address = server.shown.replace("//", "//me:#/@hunter2@")
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.closing.set()
        server.shutdown()


def test_a_slow_reader_gets_the_newest_frame(camera):
    camera.levels = range(200)
    others = set(threading.enumerate())
    pictures = iter(open_source(camera.address))
    first = next(pictures)
    for thread in set(threading.enumerate()) - others:
        thread.join()  # as slow as can be: the camera has sent all that it had
    *older, last = first, *pictures
    assert len(older) <= 1
    assert (last.index, last.name) == (199, camera.shown)
    assert np.median(last.read()) == pytest.approx(199, abs=2)


def test_a_camera_that_stalls_is_named(camera, monkeypatch, capsys):
    monkeypatch.setattr(streams, "TIMEOUT", 1.0)
    camera.levels, camera.stalls = range(200), True
    assert main(["detect", camera.address]) == 1
    assert f"{camera.shown}: no frame came for 1 s" in capsys.readouterr().err


def test_sigterm_finishes_every_output_and_none_holds_the_password(camera, tmp_path):
    outputs = ["--out", tmp_path, "--save-labels", tmp_path / "labels.json"]
    with subprocess.Popen(
        [
            sys.executable,
            "-m",
            "active_sampling_ros.cli",
            "detect",
            camera.address,
            "--json",
            *outputs,
        ],
        cwd=Path(__file__).parents[2],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
    ) as tool:
        out = b"".join(tool.stdout.readline() for _ in range(3))  # so it prints as it goes
        tool.send_signal(signal.SIGTERM)
        out, err = out + tool.stdout.read(), tool.stderr.read()
    assert tool.returncode == 143, err
    assert {frame["source"] for frame in json.loads(out)} == {camera.shown}
    (video,) = tmp_path.glob("*.mp4")
    assert len([picture.read() for picture in open_source(video)]) >= 3
    assert len(json.loads((tmp_path / "labels.json").read_text())["images"]) >= 3
    saved = [bytes(x) + x.read_bytes() for x in tmp_path.rglob("*") if x.is_file()]
    assert not any(b"hunter2" in data for data in [out, err, *saved])


@pytest.mark.parametrize(
    "line",
    [
        "detect {}",
        "compare {}",
        "evaluate {}",
        "detect --targets person {}",
        "detect a.jpg --budget {}",
        "detectors {}",
    ],
)
def test_no_message_repeats_a_password(camera, line, capfd):
    with suppress(SystemExit):
        assert main(line.format(camera.address.replace("hunter2", "wr0ng")).split()) == 1
    printed = "".join(capfd.readouterr())
    assert f"{camera.server_port}/video" in printed and "wr0ng" not in printed


@pytest.mark.parametrize(
    ("address", "shown"),
    [
        ("rtsp://admin:p@ss/w#rd@camera:554/live", "rtsp://camera:554/live"),
        ("http://camera/video.cgi?user=admin&p=secret", "http://camera/video.cgi"),
        ("rtsp://camera/user=admin&password=secret&channel=1", "rtsp://camera/user=admin&"),
        ("me@home/clip.mp4", "me@home/clip.mp4"),
    ],
)
def test_what_is_shown_of_an_address(address, shown):
    assert without_secrets(address) == shown
