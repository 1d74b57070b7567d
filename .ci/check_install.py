"""Build with colcon and run, in a new Debian that holds only what package.xml names.

    sudo ./run python .ci/check_install.py FOLDER

It needs mmdebstrap, and takes a few minutes. The system is made in FOLDER, and used again if it is
there. Debian has no ROS 2, so that is copied in from the wheels of `./run`, which must therefore
run on the same Python as Debian's release has.
"""

import argparse
import os
import shutil
import subprocess
import sys
import sysconfig
from importlib.metadata import distributions
from pathlib import Path
from xml.etree import ElementTree

ROOT = Path(__file__).resolve().parents[1]
PACKAGE = "active_sampling_ros"
RELEASES = {(3, 11): "bookworm", (3, 13): "trixie"}
COLCON = ["colcon", "python3-colcon-bash", "python3-colcon-metadata", "python3-colcon-ros"]
COLCON += ["python3-colcon-python-setup-py", "python3-colcon-recursive-crawl"]
ROS_NEEDS = ["python3-lark", "python3-packaging", "python3-typing-extensions"]
SITE = Path(sysconfig.get_path("purelib"))

STEPS = f"""
cd /workspace
for options in "" --symlink-install; do (
    rm -rf build install log
    colcon build $options
    source install/setup.bash
    cd /tmp
    # Ubuntu 22.04's numba imports pkg_resources, which then does this for each executable.
    python3 -c "import pkg_resources; pkg_resources.require('{PACKAGE}')"
    python3 -c "import cv2; from {PACKAGE}.demo.clip import read_clip
cv2.imwrite('people.png', read_clip()[20])"
    active-sampling detect people.png | grep person
    python3 -m {PACKAGE}.ros.demo --frames 4
) done
"""


def debian_packages() -> list[str]:
    """Each of package.xml's keys that is no ROS package is Debian's name too."""
    package = ElementTree.parse(ROOT / "package.xml")
    keys = [x.text or "" for kind in ("buildtool", "exec") for x in package.iter(f"{kind}_depend")]
    return [key for key in keys if key.startswith("python3-")]


def copy_ros(system: Path) -> None:
    """ROS's own files, and none of the libraries that pip put beside them."""
    wheels = [x for x in distributions() if x.name.replace("_", "-").startswith(("ros-", "cv-b"))]
    files = [Path(os.path.normpath(file.locate())) for x in wheels for file in x.files or []]
    for built in ("bond", "vision_msgs"):
        files += [*(SITE / built).rglob("*"), *Path(sys.prefix).glob(f"lib/lib{built}*")]
    for file in filter(Path.is_file, files):
        copy = system / file.relative_to("/")
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(file, copy)


def copy_sources(system: Path) -> None:
    shutil.rmtree(system / "workspace", ignore_errors=True)
    listed = subprocess.check_output(["git", "ls-files", "-z"], cwd=ROOT, text=True)
    for name in filter(None, listed.split("\0")):
        copy = system / "workspace" / "src" / PACKAGE / name
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, copy)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    system = parser.parse_args().folder.resolve()
    if not system.exists():
        packages = ",".join([*debian_packages(), *COLCON, *ROS_NEEDS])
        release = RELEASES[sys.version_info[:2]]
        subprocess.run(
            ["mmdebstrap", "--variant=apt", f"--include={packages}", release, system], check=True
        )
    if not (system / "usr/bin/colcon").exists():
        parser.error(f"{system} is not a system that this script made")
    copy_ros(system)
    copy_sources(system)
    environment = {
        "PATH": "/usr/sbin:/usr/bin:/sbin:/bin",
        "HOME": "/root",
        "LANG": "C.UTF-8",
        "PYTHONPATH": str(SITE),
        "AMENT_PREFIX_PATH": sys.prefix,
        "LD_LIBRARY_PATH": os.environ["LD_LIBRARY_PATH"],
    }
    # The mounts end with this command.
    enter = (
        'mount -t proc proc "$0/proc"; mount -t tmpfs shm "$0/dev/shm"; chroot "$0" bash -exc "$1"'
    )
    command = ["unshare", "--mount", "sh", "-ec", enter, system, STEPS]
    failed = subprocess.run(command, env=environment).returncode
    print("FAILED" if failed else "It builds and runs on what package.xml names.")
    return failed


if __name__ == "__main__":
    sys.exit(main())
