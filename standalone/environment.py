"""The virtual environments behind `./run`, one for each way of having ROS or not.

This runs before anything is installed, so it uses the standard library alone.
"""

from __future__ import annotations

import ctypes.util
import fcntl
import hashlib
import importlib.util
import os
import platform
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from collections.abc import Iterable
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent
PACKAGE = "active_sampling_ros"
INTERFACES = ("bond", "vision_msgs")  # they have no wheels
PYTHON_VERSION = "{}.{}".format(*sys.version_info)


class SetupError(Exception):
    """The environment cannot be set up, for the reason given."""


class Environment:
    """The package, its extras and the test tools at their pinned versions, without ROS."""

    has_ros = False

    def __init__(self, name: str) -> None:
        self.path = HERE / "environments" / f"{name}-{PYTHON_VERSION}"
        self.python = self.path / "bin" / "python"
        self.overlay = self.path / "overlay"
        self.log = self.path.parent / f"{self.path.name}.log"

    def variables(self) -> dict[str, str]:
        """The environment variables that commands get."""
        variables = dict(os.environ, VIRTUAL_ENV=str(self.path))
        # Left by another environment's ROS wheels, these would hide the libraries of ours.
        if variables.pop("_ROS_WHEELS_BOOTSTRAP_COMPLETE", None):
            variables.pop("LD_LIBRARY_PATH", None)
        prepend(variables, "PATH", self.path / "bin")
        prepend(variables, "AMENT_PREFIX_PATH", self.overlay, self.path)
        return variables

    def prepare(self) -> None:
        """Bring the environment up to date. Of two callers at once, one works and one waits."""
        ready = self.path / "ready"
        inputs = [ROOT / "setup.py", *HERE.glob("*.txt"), *message_sources(*INTERFACES)]
        wanted = fingerprint(inputs, *shared_names())
        if holds(ready, wanted):
            return
        self.check_machine()
        self.path.parent.mkdir(exist_ok=True)
        with open(self.path.parent / "lock", "w") as self.lock:
            try:
                fcntl.flock(self.lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                say("waiting for another ./run to finish setting up")
                fcntl.flock(self.lock, fcntl.LOCK_EX)
            if holds(ready, wanted):
                return
            self.log.write_text("")
            # An install that was cut short can leave packages that only look whole, and a
            # virtual environment cannot be moved. Either way, start again.
            if holds(ready, None) and holds(self.path / "checkout", str(ROOT)):
                ready.unlink()
            else:
                self.create()
            self.install()
            ready.write_text(wanted)

    def check_machine(self) -> None:
        missing = self.missing_from_machine()
        if missing:
            raise SetupError(
                f"this machine lacks {', '.join(missing)}. On Debian or Ubuntu:\n"
                f"    sudo apt install {' '.join(missing.values())}"
            )

    def missing_from_machine(self) -> dict[str, str]:
        """What pip cannot supply, each with its Debian package."""
        missing = {}
        if not importlib.util.find_spec("ensurepip"):
            missing["Python's venv module"] = "python3-venv"
        if sys.platform == "linux":
            for library, package in (("GL", "libgl1"), ("glib-2.0", "libglib2.0-0")):
                if not ctypes.util.find_library(library):
                    missing[f"lib{library} (for OpenCV)"] = package
        return missing

    def create(self, *options: str) -> None:
        say(f"setting up {self.path}; this takes a few minutes, once")
        shutil.rmtree(self.path, ignore_errors=True)
        base = Path(sys.base_prefix, "bin", f"python{PYTHON_VERSION}")
        self.call(base if base.exists() else sys.executable, "-m", "venv", *options, self.path)
        (self.path / "checkout").write_text(str(ROOT))

    def install(self) -> None:
        say("installing Python packages")
        self.install_packages()
        self.link_overlay()

    def install_packages(self, *requirements: str) -> None:
        self.pip("-c", "constraints.txt", "-r", "tools.txt", *requirements, "-e", "..[all]")

    def link_overlay(self) -> None:
        """Show the checkout to ROS's tools as an installed package that is never out of date."""
        shutil.rmtree(self.overlay, ignore_errors=True)
        links = {
            f"share/ament_index/resource_index/packages/{PACKAGE}": ROOT / "resource" / PACKAGE,
            f"lib/{PACKAGE}": self.path / "bin",
            **{f"share/{PACKAGE}/{name}": ROOT / name for name in shared_names()},
        }
        for name, target in links.items():
            (self.overlay / name).parent.mkdir(parents=True, exist_ok=True)
            (self.overlay / name).symlink_to(target)

    def pip(self, *arguments: str) -> None:
        self.call(self.python, "-m", "pip", "install", *arguments)

    def call(self, *command: str | Path) -> None:
        """Run one step of the set-up, and show its output only if it fails."""
        with self.log.open("a") as log:
            # The step shares the lock, in case it outlives this process.
            step = subprocess.run(
                command,
                cwd=HERE,
                env=self.variables(),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                pass_fds=[self.lock.fileno()],
            )
        if step.returncode:
            ending = "\n".join(self.log.read_text(errors="replace").splitlines()[-20:])
            raise SetupError(f"set-up failed. {self.log} ends:\n{ending}")


class WheelsEnvironment(Environment):
    """The same with real ROS 2 from wheels, and INTERFACES built by ROS's own generators."""

    has_ros = True

    def missing_from_machine(self) -> dict[str, str]:
        missing = super().missing_from_machine()
        if not shutil.which(os.environ.get("CXX", "c++").split()[0]):
            missing["a C++ compiler (for ROS messages)"] = "g++"
        if not Path(sysconfig.get_path("include"), "Python.h").exists():
            missing["Python's headers (for ROS messages)"] = "python3-dev"
        return missing

    def install_packages(self, *requirements: str) -> None:
        super().install_packages("-r", "ros.txt", *requirements)
        ros_versions = sorted(str(x) for x in self.path.glob("lib/*/site-packages/ros_*-info"))
        for package in INTERFACES:
            built = self.path / f"{package}_built"
            wanted = fingerprint(message_sources(package), *ros_versions)
            if not holds(built, wanted):
                self.build_messages(package)
                built.write_text(wanted)

    def build_messages(self, package: str) -> None:
        say(f"building {package}")
        with tempfile.TemporaryDirectory() as build:
            self.call(
                *("cmake", "-G", "Ninja", "-S", package, "-B", build),
                "-DBUILD_TESTING=OFF",
                f"-DCMAKE_INSTALL_PREFIX={self.path}",
                f"-DCMAKE_PREFIX_PATH={self.path}",
                f"-DPython3_EXECUTABLE={self.python}",
            )
            self.call("cmake", "--build", build, "--target", "install")


class SourcedEnvironment(Environment):
    """A layer over a sourced ROS, which keeps the distro's NumPy and OpenCV."""

    has_ros = True

    def variables(self) -> dict[str, str]:
        variables = super().variables()
        prepend(variables, "PYTHONPATH", ROOT)  # ahead of a copy that colcon has installed
        return variables

    def missing_from_machine(self) -> dict[str, str]:
        ros = f"ros-{os.environ['ROS_DISTRO']}"
        packages = {
            "ensurepip": "python3-venv",
            "numpy": "python3-numpy",
            "cv2": "python3-opencv",
            "rclpy": f"{ros}-rclpy",
            "bond": f"{ros}-bond",
            "cv_bridge": f"{ros}-cv-bridge",
            "diagnostic_msgs": f"{ros}-diagnostic-msgs",
            "vision_msgs": f"{ros}-vision-msgs",
            "visualization_msgs": f"{ros}-visualization-msgs",
        }
        return {
            f"{module} for {sys.executable}": package
            for module, package in packages.items()
            if not importlib.util.find_spec(module)
        }

    def create(self, *options: str) -> None:
        super().create("--system-site-packages", *options)

    def install_packages(self, *requirements: str) -> None:
        # Not the pinned versions, but those that suit the distro's NumPy, which setup.py keeps.
        self.pip("-r", "tools.txt", *requirements, "-e", "..[all]")


def choose_environment() -> Environment:
    """A sourced ROS if there is one, else the wheels where they exist, else no ROS."""
    if sys.version_info < (3, 10):  # noqa: UP036
        raise SetupError(f"python3 is {PYTHON_VERSION}, and 3.10 or later is needed")
    if os.environ.get("RUN_WITHOUT_ROS"):
        return Environment("plain")
    if os.environ.get("ROS_DISTRO") and os.environ.get("ROS_VERSION") == "2":
        return SourcedEnvironment(os.environ["ROS_DISTRO"])
    if (sys.platform, platform.machine()) == ("linux", "x86_64") and sys.version_info < (3, 15):
        return WheelsEnvironment("wheels")
    return Environment("plain")


def shared_names() -> list[str]:
    """What goes in share/. Launch files go one by one, as `ros2 launch` enters no linked folder."""
    launch_files = sorted(f"launch/{path.name}" for path in ROOT.glob("launch/*.launch.py"))
    return ["config", "package.xml", *launch_files]


def message_sources(*packages: str) -> list[Path]:
    return [path for name in packages for path in (HERE / name).rglob("*") if path.is_file()]


def fingerprint(files: Iterable[Path], *words: str) -> str:
    """Changes when a file's content or place does, or a word."""
    parts = [(str(file), file.read_bytes()) for file in sorted(files)]
    return hashlib.sha256(repr((parts, words)).encode()).hexdigest()


def holds(stamp: Path, text: str | None) -> bool:
    """Whether the stamp file exists with this text, or with any text if that is None."""
    return stamp.exists() and text in (None, stamp.read_text())


def prepend(variables: dict[str, str], name: str, *paths: Path) -> None:
    variables[name] = os.pathsep.join(filter(None, [*map(str, paths), variables.get(name)]))


def say(message: str) -> None:
    print(f"run: {message}", file=sys.stderr, flush=True)
