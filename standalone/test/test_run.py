"""`./run` itself. These tests are here, not in test/, so that colcon does not run them."""

import json
import os
import shutil
import signal
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
RUN = str(ROOT / "run")

# From vision_msgs itself. A type's hash covers all the types inside it.
HASHES = {
    "Detection2DArray": "RIHS01_214274120007f4a683866481336b70310268cfa107aebe9d594a6acf75bda968",
    "Detection3DArray": "RIHS01_793f5eab9595ac1c0da07873cc859db42eae51f0ee76056db8562515d830e018",
}


def run(*command, **options):
    return subprocess.run(command, capture_output=True, text=True, timeout=600, **options)


def test_a_command_gets_its_directory_arguments_and_input(tmp_path):
    folder = tmp_path / "two words"
    folder.mkdir()
    (folder / "link").symlink_to(RUN)
    code = "import os, sys; print([os.getcwd(), sys.prefix, input(), *sys.argv[1:]]); sys.exit(7)"
    ran = run("./link", "python", "-c", code, "a b", "", "*", cwd=folder, input="typed\n")
    assert ran.stdout == f"{[str(folder), sys.prefix, 'typed', 'a b', '', '*']}\n"
    assert (ran.returncode, ran.stderr) == (7, "")


def test_the_checkouts_own_code_runs(tmp_path):
    code = "import active_sampling_ros as package; print(package.__path__[0])"
    assert run(RUN, "python", "-c", code, cwd=tmp_path).stdout == f"{ROOT}/active_sampling_ros\n"


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGPIPE])
def test_a_signal_reaches_the_command(number):
    script = f"trap 'exit 42' {int(number)}; echo ready; for _ in $(seq 600); do sleep 0.1; done"
    with subprocess.Popen(
        [RUN, "sh", "-c", script],
        stdout=subprocess.PIPE,
        # A shell starts its background jobs, perhaps these tests, with SIGINT ignored.
        preexec_fn=lambda: signal.signal(number, signal.SIG_DFL),
    ) as process:
        assert process.stdout.readline() == b"ready\n"
        process.send_signal(number)
        assert process.wait() == 42


def test_an_unknown_command_is_named():
    ran = run(RUN, "no_such_command")
    assert ran.returncode == 127
    assert ran.stderr.startswith("run: no_such_command: ")


if Path(sys.prefix).name.startswith("wheels"):

    def test_ros_is_there_so_that_its_tests_run():
        assert find_spec("rclpy")

    @pytest.mark.parametrize("name", HASHES)
    def test_our_vision_msgs_are_upstreams_on_the_wire(name):
        described = Path(sys.prefix, f"share/vision_msgs/msg/{name}.json").read_text()
        hashes = {x["type_name"]: x["hash_string"] for x in json.loads(described)["type_hashes"]}
        assert hashes[f"vision_msgs/msg/{name}"] == HASHES[name]

    def test_a_missing_compiler_is_named_before_anything_is_installed(tmp_path):
        ignored = shutil.ignore_patterns("environments")
        shutil.copytree(ROOT / "standalone", tmp_path / "standalone", ignore=ignored)
        for name in ("run", "setup.py"):
            shutil.copy(ROOT / name, tmp_path)
        ran = run(str(tmp_path / "run"), "true", env=os.environ | {"CXX": "no-such-compiler"})
        assert ran.returncode == 1
        assert "C++ compiler" in ran.stderr
        assert "apt install g++" in ran.stderr
        assert not (tmp_path / "standalone" / "environments").exists()
