"""Getting large frames through DDS, whatever the camera's own settings are.

Fast DDS sends to this machine through 512 KB of the sender's shared memory, so one 640x480 colour
frame overwrites itself unless the receiver is never late. A receiver cannot enlarge that memory.
It can ask for a topic over UDP instead, where the buffer is its own, as far as the kernel allows.
"""

from __future__ import annotations

import ctypes
import fcntl
import os
import re
import shutil
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

from ament_index_python import get_package_share_directory
from rclpy.utilities import get_rmw_implementation_identifier

WANTED_BUFFER = 2**26  # bytes; the kernel takes only what is waiting to be read
LEAST_BUFFER = 2**20  # for a 640x480 colour frame
OWN_SEGMENT = 2**23  # of shared memory, for the frames that this process sends
SHARED_MEMORY, MAPS = Path("/dev/shm"), Path("/proc/self/maps")
PROFILE, OLD_PROFILE = "FASTDDS_DEFAULT_PROFILES_FILE", "FASTRTPS_DEFAULT_PROFILES_FILE"
USERS_VARIABLES = (PROFILE, OLD_PROFILE, "FASTDDS_BUILTIN_TRANSPORTS")
USERS_FILES = ("DEFAULT_FASTDDS_PROFILES.xml", "DEFAULT_FASTRTPS_PROFILES.xml")

# Neither adds a network transport, so discovery stays as ROS confines it.
_SENDER = """
<transport_descriptors><transport_descriptor>
  <transport_id>large_frames</transport_id> <type>SHM</type> <segment_size>{size}</segment_size>
</transport_descriptor></transport_descriptors>
<participant profile_name="large_frames" is_default_profile="true">
  <rtps><userTransports><transport_id>large_frames</transport_id></userTransports></rtps>
</participant>
"""
_READER = """
<data_reader profile_name="{topic}">
  <unicastLocatorList><locator><udpv4><port>{port}</port></udpv4></locator></unicastLocatorList>
</data_reader>
"""
_own_ports: set[int] = set()
_over_udp: set[str] = set()


@contextmanager
def room_for_large_frames() -> Iterator[None]:
    """Make a process's first node within this. It leaves a user's own DDS settings alone."""
    if _is_ours_to_set_up():
        # A container has only 64 MB of it, for all its processes.
        free = shutil.disk_usage(SHARED_MEMORY).free if SHARED_MEMORY.is_dir() else 0
        if (size := min(OWN_SEGMENT, free // 4)) >= LEAST_BUFFER:
            _load_profile(_SENDER.format(size=size))
    inherited = {receiver.getsockname() for receiver in _udp_sockets()}  # launch leaves us its own
    yield
    for receiver in _udp_sockets():
        if receiver.getsockname() not in inherited and not _is_set_up_by_user():
            _own_ports.add(receiver.getsockname()[1])
            _widen(receiver)


def move_to_udp(topic: str, is_losing: bool) -> bool:
    """Have later subscriptions to `topic` use UDP, if that is better. True means that they now do.

    There is no way back. So while the camera may be one that has enlarged its shared memory, or
    the buffer is small, the topic is moved only once it `is_losing` many frames.
    """
    if topic in _over_udp or not _is_ours_to_set_up():
        return False
    if not is_losing and (_largest_buffer() < LEAST_BUFFER or _has_large_sender()):
        return False
    # The DDS standard gives a domain 250 ports, and its participants' data the odd ones from 11.
    first = 7400 + 250 * int(os.environ.get("ROS_DOMAIN_ID") or 0)
    if not (ports := _own_ports.intersection(range(first + 11, first + 250, 2))):
        return False
    _over_udp.add(topic)
    return _load_profile(_READER.format(topic=topic, port=min(ports)))


def cure_for_lost_frames() -> str:
    """The one thing to do on this machine, when DDS loses frames."""
    if (library := _fast_dds()) and _is_set_up_by_user():
        variable = OLD_PROFILE if "fastrtps" in library.name else PROFILE
        profile = Path(get_package_share_directory("active_sampling_ros"), "config")
        export = f"export {variable}={profile}/fastdds_large_frames.xml"
        return f"your own DDS settings are kept, so start the camera after `{export}`"
    if _largest_buffer() < WANTED_BUFFER:
        return f"run `sudo sysctl -w net.core.rmem_max={WANTED_BUFFER}`, and start this node again"
    return "the link cannot carry them, so set image_transport to compressed"


def is_fast_dds() -> bool:
    return "fastrtps" in get_rmw_implementation_identifier()


@cache
def _fast_dds() -> Path | None:
    """Its library, if ROS uses it and Linux says where. It was called fastrtps up to Jazzy."""
    if not (is_fast_dds() and MAPS.exists()):
        return None
    found = re.search(rb"/.*/libfast(dds|rtps)[-.].*", MAPS.read_bytes())
    return Path(os.fsdecode(found[0])) if found else None


def _load_profile(xml: str) -> bool:
    """Call DomainParticipantFactory::load_XML_profiles_string, for which ROS has no door.

    A file that the environment names would do only for what is known before ROS starts.
    """
    factory_class = "_ZN8eprosima7fastdds3dds24DomainParticipantFactory"
    try:
        library = ctypes.CDLL(str(_fast_dds()))
        get_factory = library[f"{factory_class}12get_instanceEv"]
        load = library[f"{factory_class}24load_XML_profiles_stringEPKcm"]
    except (OSError, AttributeError):  # another Fast DDS: the node runs, and reports what is lost
        return False
    get_factory.restype = ctypes.c_void_p
    load.argtypes = (ctypes.c_void_p, ctypes.c_char_p, ctypes.c_size_t)
    text = f"<dds><profiles>{xml}</profiles></dds>".encode()
    return load(get_factory(), text, len(text)) == 0


def _is_ours_to_set_up() -> bool:
    return _fast_dds() is not None and not _is_set_up_by_user()


def _is_set_up_by_user() -> bool:
    if _fast_dds() is None:
        return bool(os.environ.get("CYCLONEDDS_URI"))
    return any(map(os.environ.get, USERS_VARIABLES)) or any(map(os.path.exists, USERS_FILES))


def _has_large_sender() -> bool:
    """Whether a process on this machine has more shared memory than this package's own take."""
    for segment in SHARED_MEMORY.glob("fast*"):
        with suppress(OSError):
            if segment.stat().st_size > 1.1 * OWN_SEGMENT:
                with open(f"{segment}_el", "rb") as lock:  # a crash leaves it behind, unlocked
                    try:
                        fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
                    except BlockingIOError:
                        return True
    return False


def _udp_sockets() -> Iterator[socket.socket]:
    """Those that are open in this process, which is how DDS's own are reached.

    A profile could size their buffers only along with a UDP transport of its own, which would send
    everything twice under LOCALHOST discovery, and escape Humble's ROS_LOCALHOST_ONLY.
    """
    for link in list(Path("/proc/self/fd").glob("*")):
        with suppress(OSError):  # one may have been closed since
            if link.is_socket():
                with socket.socket(fileno=os.dup(int(link.name))) as opened:
                    if opened.family == socket.AF_INET and opened.type == socket.SOCK_DGRAM:
                        yield opened


def _largest_buffer() -> int:
    with socket.socket(type=socket.SOCK_DGRAM) as probe:
        _widen(probe)
        return probe.getsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF)


def _widen(receiver: socket.socket) -> None:
    """Linux cuts the size to net.core.rmem_max, and then doubles it."""
    receiver.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, WANTED_BUFFER)
