"""What an install gets: the wheel's contents, and the dependencies that rosdep is told of."""

import ast
import os
import re
import runpy
import shutil
import subprocess
import sys
import venv
import zipfile
from pathlib import Path
from unittest.mock import patch
from xml.etree import ElementTree

import pytest

ROOT = Path(__file__).parents[1]
PACKAGE = "active_sampling_ros"
ROSDEP_KEYS = {
    "cv2": "python3-opencv",
    "numba": "python3-numba",
    "llvmlite": "python3-numba",
    "numpy": "python3-numpy",
    "PIL": "python3-pil",
    "yaml": "python3-yaml",
}

LOAD_EVERY_DETECTOR = """
import sys
sys.modules["rclpy"] = None
from importlib.metadata import distributions
import active_sampling_ros
assert active_sampling_ros.__file__.startswith(sys.argv[1])
(wheel,) = distributions(path=sys.argv[1:])
for entry in wheel.entry_points.select(group="active_sampling_ros.detectors"):
    if entry.name == "onnx":  # it ships no model
        print(entry.name, entry.load().__name__)
    else:
        print(entry.name, active_sampling_ros.Pipeline(entry.name).detector.label)
"""


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """A wheel, unpacked, that was built from a copy of the sources."""
    folder = tmp_path_factory.mktemp("wheel")
    for name in (PACKAGE, "config", "launch", "resource"):
        shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("LICENSE", "NOTICE", "package.xml", "setup.cfg", "setup.py"):
        shutil.copy(ROOT / name, folder)
    subprocess.run([sys.executable, "setup.py", "-q", "bdist_wheel"], cwd=folder, check=True)
    (wheel,) = folder.glob("dist/*.whl")
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(folder / "site")
    return folder / "site"


def files_under(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder) for path in files if "__pycache__" not in path.parts}


def test_the_wheel_has_every_file(built):
    assert files_under(built / PACKAGE) == files_under(ROOT / PACKAGE)
    (share,) = built.glob(f"*.data/data/share/{PACKAGE}")
    for name in ("config", "launch"):
        assert files_under(share / name) == files_under(ROOT / name)
    assert list(built.glob("*.dist-info/**/NOTICE"))


def test_the_wheels_detectors_load_outside_the_checkout_without_ros(built):
    printed = subprocess.check_output(
        [sys.executable, "-c", LOAD_EVERY_DETECTOR, str(built)],
        cwd=built,
        env=os.environ | {"PYTHONPATH": str(built)},
        text=True,
    )
    assert sorted(printed.splitlines()) == [
        "channels person",
        "hog person",
        "hos car",
        "onnx OnnxDetector",
    ]


def required_beside(folder, modules, distributions, command="egg_info"):
    """What setup.py requires, in an environment that holds only these."""
    venv.create(folder, symlinks=True)
    (site,) = folder.glob("lib/*/site-packages")
    for module in modules:
        (site / f"{module}.py").touch()
    for name, version in distributions.items():
        (site / f"{name}-{version}.dist-info").mkdir()
        (site / f"{name}-{version}.dist-info/METADATA").write_text(
            f"Name: {name}\nVersion: {version}"
        )
    python = {"executable": str(folder / "bin/python"), "argv": ["setup.py", command]}
    with patch.multiple(sys, **python), patch("setuptools.setup") as setup:
        runpy.run_path(str(ROOT / "setup.py"))
    return {re.split("[<>=]", x)[0]: x for x in setup.call_args.kwargs["install_requires"]}


def test_pip_is_told_to_keep_a_distros_numpy_and_opencv(tmp_path):
    jazzy = required_beside(tmp_path / "jazzy", ["cv2"], {"numpy": "1.26.4"})
    assert jazzy["numpy"] == "numpy==1.26.4"
    assert set(jazzy) == {"coverage", "numba", "numpy", "pillow"}
    humble = required_beside(tmp_path / "humble", ["cv2", "numba"], {"numpy": "1.21.5"})
    assert set(humble) == {"numba", "numpy", "pillow"}
    laptop = required_beside(tmp_path / "pip", ["cv2"], {"numpy": "1.26.4", "opencv_python": "4.9"})
    assert "==" not in laptop["numpy"]
    assert "opencv-python" in laptop


@pytest.mark.parametrize("command", ["install", "develop"])
def test_colcon_leaves_no_requirement_for_pkg_resources_to_enforce(tmp_path, command):
    assert not required_beside(tmp_path, [], {}, command)


def test_a_numba_that_fails_to_import_is_named_with_its_cause(tmp_path):
    cause = "module 'coverage.types' has no attribute 'Tracer'"
    (tmp_path / "numba.py").write_text(f"raise AttributeError({cause!r})")
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(tmp_path), str(ROOT)])}
    for arguments in (
        ["-c", f"from {PACKAGE} import Pipeline"],
        ["-m", f"{PACKAGE}.cli", "detect", "photo.jpg"],
    ):
        ran = subprocess.run([sys.executable, *arguments], env=environment, capture_output=True)
        assert ran.returncode == 1
        assert f"numba cannot be imported (AttributeError: {cause})" in ran.stderr.decode()


def imported_on_loading(path):
    """The modules that a file imports at its top level."""
    for statement in ast.parse(path.read_bytes()).body:
        if isinstance(statement, ast.Import):
            yield from (alias.name for alias in statement.names)
        elif isinstance(statement, ast.ImportFrom):
            yield statement.module
            yield from (f"{statement.module}.{alias.name}" for alias in statement.names)


def test_package_xml_names_all_that_a_robot_imports():
    folders = ("launch", f"{PACKAGE}/ros", f"{PACKAGE}/samplers")
    files = [path for folder in folders for path in (ROOT / folder).glob("*.py")]
    files += (ROOT / PACKAGE / "detectors").glob("*/__init__.py")
    needed = set()
    for path in files:  # the list grows as the package's own imports are followed
        for module in imported_on_loading(path):
            own = ROOT.joinpath(*module.split("."))
            if module.startswith(PACKAGE):
                found = [x for x in (own.with_suffix(".py"), own / "__init__.py") if x.exists()]
                files += [x for x in found if x not in files]
            else:
                needed.add(module.partition(".")[0])
    keys = {ROSDEP_KEYS.get(module, module) for module in needed - sys.stdlib_module_names}
    declared = {key.text for key in ElementTree.parse(ROOT / "package.xml").iter("exec_depend")}
    assert keys == declared - {"ros2launch"}
