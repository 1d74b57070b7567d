"""Packaging for both colcon and pip.

colcon installs no requirements: on a robot they come from package.xml, through rosdep.
"""

import subprocess
import sys
from glob import glob

from setuptools import find_packages, setup

PACKAGE = "active_sampling_ros"

LABELS_AND_PROGRESS = ["charset-normalizer", "PyYAML", "tqdm"]
EXTRAS = {
    "bags": ["apsw", "mcap", "PyYAML", "rosbags", "zstandard"],
    "evaluate": [*LABELS_AND_PROGRESS, "matplotlib"],
    "networks": ["onnx", "onnxruntime"],
    "train": [*LABELS_AND_PROGRESS, "scipy", "threadpoolctl"],
}

# Beside an OpenCV that pip did not install, prints NumPy's version and whether there is a numba.
FIND_SYSTEM_OPENCV = """
from importlib import metadata, util
names = [str(package.metadata["Name"]).replace("_", "-") for package in metadata.distributions()]
if util.find_spec("cv2") and not any(x.startswith("opencv-") and "python" in x for x in names):
    print(metadata.version("numpy"), util.find_spec("numba") is not None)
"""


def requirements() -> list[str]:
    """What pip is to install. Where the distro has NumPy and OpenCV, cv_bridge needs them kept."""
    # Only colcon and a distro's packaging give these commands. They would install no requirement,
    # but Ubuntu 22.04 would refuse to start the executables if rosdep's packages failed one.
    if {"install", "develop"}.intersection(sys.argv[1:]):
        return []
    always = ["numba>=0.55", "pillow>=9"]
    # -I looks past the isolation that pip builds in, at the environment that it installs into.
    probe = [sys.executable, "-I", "-c", FIND_SYSTEM_OPENCV]
    found = subprocess.run(probe, capture_output=True, text=True).stdout.split()
    if not found:
        return [*always, "numpy>=1.21", "opencv-python>=4.5", "threadpoolctl"]
    # pip cannot see that OpenCV, so it would install another, and raise NumPy to suit it.
    # And beside the older coverage of Ubuntu 24.04, a numba from pip fails to import.
    numpy, has_numba = found
    return [*always, f"numpy=={numpy}", *([] if has_numba == "True" else ["coverage>=7.6.1"])]


setup(
    name=PACKAGE,
    version="0.1.0",
    description="Object detection on a robot's CPU that chooses where to look",
    license="Apache-2.0",
    license_files=["LICENSE", "NOTICE"],
    python_requires=">=3.10",
    packages=find_packages(include=[PACKAGE, f"{PACKAGE}.*"]),
    package_data={PACKAGE: ["models/*.npz", "demo/*.mp4"]},
    data_files=[
        ("share/ament_index/resource_index/packages", [f"resource/{PACKAGE}"]),
        (f"share/{PACKAGE}", ["package.xml"]),
        (f"share/{PACKAGE}/hook", ["resource/tool_path.dsv"]),
        (f"share/{PACKAGE}/config", glob("config/*")),
        (f"share/{PACKAGE}/launch", glob("launch/*.launch.py")),
    ],
    zip_safe=False,
    install_requires=requirements(),
    extras_require={
        **EXTRAS,
        "all": sorted({requirement for extra in EXTRAS.values() for requirement in extra}),
        # `colcon test` picks its runner from this extra.
        "test": ["pytest"],
    },
    entry_points={
        "console_scripts": [
            f"active-sampling = {PACKAGE}.cli.main:main",
            f"active_sampling_node = {PACKAGE}.ros.main:active_sampling",
            f"clip_player = {PACKAGE}.ros.clip_player:main",
            f"mspw_node = {PACKAGE}.ros.main:mspw",
            f"sliding_window_node = {PACKAGE}.ros.main:sliding_window",
        ],
        f"{PACKAGE}.detectors": [
            f"channels = {PACKAGE}.detectors.channels:ChannelsDetector",
            f"hog = {PACKAGE}.detectors.hog:HogDetector",
            f"hos = {PACKAGE}.detectors.hos:HosDetector",
            f"onnx = {PACKAGE}.detectors.onnx:OnnxDetector",
        ],
    },
)
