"""Getting large frames through DDS, whatever the camera's own settings are.

Fast DDS sends to this machine through 512 KB of the sender's shared memory, so one 640x480 colour
frame overwrites itself unless the receiver is never late. A receiver cannot enlarge that memory.
It can ask for UDP instead, where the buffer is its own, as far as the kernel allows.
"""

from __future__ import annotations

import os
import shutil
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import NamedTemporaryFile

from ament_index_python import get_package_share_directory
from rclpy.utilities import get_rmw_implementation_identifier

WANTED_BUFFER = 2**26  # bytes; the kernel takes only what is waiting to be read
# With less than a 1080p frame's room, shared memory is the better way from a camera that has more.
LEAST_BUFFER = 1920 * 1080 * 3 * 11 // 10
OWN_SEGMENT = 2**24  # of shared memory, for the frames that this process sends
PROFILE, OLD_PROFILE = "FASTDDS_DEFAULT_PROFILES_FILE", "FASTRTPS_DEFAULT_PROFILES_FILE"
USERS_VARIABLES = (PROFILE, OLD_PROFILE, "FASTDDS_BUILTIN_TRANSPORTS")
USERS_FILES = ("DEFAULT_FASTDDS_PROFILES.xml", "DEFAULT_FASTRTPS_PROFILES.xml")
SHARED_MEMORY = Path("/dev/shm")

# It adds no network transport, so discovery stays as ROS confines it.
_PROFILE = """\
<profiles xmlns="http://www.eprosima.com/XMLSchemas/fastRTPS_Profiles">
  <transport_descriptors>
    <transport_descriptor>
      <transport_id>large_frames</transport_id>
      <type>SHM</type>
      <segment_size>{segment}</segment_size>
    </transport_descriptor>
  </transport_descriptors>
  <participant profile_name="large_frames" is_default_profile="true">
    <rtps>
      <userTransports><transport_id>large_frames</transport_id></userTransports>
      {locators}
    </rtps>
  </participant>
</profiles>
"""
_UDP_ONLY = "<defaultUnicastLocatorList><locator><udpv4/></locator></defaultUnicastLocatorList>"


@contextmanager
def room_for_large_frames() -> Iterator[None]:
    """Make a process's first node within this. It leaves a user's own DDS settings alone."""
    if _is_set_up_by_user():
        yield
        return
    with NamedTemporaryFile("w", suffix=".xml") as profile:
        locators = _UDP_ONLY if _largest_buffer() >= LEAST_BUFFER else ""
        profile.write(_PROFILE.format(segment=_own_segment(), locators=locators))
        profile.flush()
        os.environ[variable := _profile_variable()] = profile.name
        try:
            yield
        finally:
            del os.environ[variable]
    _widen_sockets()


def cure_for_lost_frames() -> str:
    """The one thing to do on this machine, when DDS loses frames."""
    if _is_set_up_by_user() and _is_fast_dds():
        share = get_package_share_directory("active_sampling_ros")
        export = f"export {_profile_variable()}={share}/config/fastdds_large_frames.xml"
        return f"your own DDS settings are kept, so start the camera after `{export}`"
    if _largest_buffer() < WANTED_BUFFER:
        return f"run `sudo sysctl -w net.core.rmem_max={WANTED_BUFFER}`, and start this node again"
    return "the link cannot carry them, so set image_transport to compressed"


def _is_fast_dds() -> bool:
    return "fastrtps" in get_rmw_implementation_identifier()


def _profile_variable() -> str:
    """It was renamed along with the library, after Jazzy, and the old name now draws a warning."""
    return OLD_PROFILE if b"/libfastrtps" in Path("/proc/self/maps").read_bytes() else PROFILE


def _is_set_up_by_user() -> bool:
    if not _is_fast_dds():
        return bool(os.environ.get("CYCLONEDDS_URI"))
    return any(map(os.environ.get, USERS_VARIABLES)) or any(map(os.path.exists, USERS_FILES))


def _own_segment() -> int:
    """A small share of what is free at most: a container has only 64 MB, for all its processes."""
    free = shutil.disk_usage(SHARED_MEMORY).free if SHARED_MEMORY.is_dir() else 0
    return max(min(OWN_SEGMENT, free // 8), 2**19)


def _largest_buffer() -> int:
    with socket.socket(type=socket.SOCK_DGRAM) as probe:
        _widen(probe)
        return probe.getsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF)


def _widen_sockets() -> None:
    """Enlarge the buffers of the UDP sockets that DDS has just opened in this process.

    A profile could only ask for that along with a UDP transport of its own, which would send
    everything twice under LOCALHOST discovery, and escape Humble's ROS_LOCALHOST_ONLY.
    """
    for link in list(Path("/proc/self/fd").glob("*")):
        with suppress(OSError):  # one may have been closed since
            if link.is_socket():
                with socket.socket(fileno=os.dup(int(link.name))) as opened:
                    if opened.family != socket.AF_UNIX and opened.type == socket.SOCK_DGRAM:
                        _widen(opened)


def _widen(receiver: socket.socket) -> None:
    """Linux cuts the size to net.core.rmem_max, and then doubles it."""
    receiver.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, WANTED_BUFFER)
