"""Network addresses, and keeping their passwords out of sight."""

import os
import re
from urllib.parse import quote

_SCHEME = re.compile(r"[a-z][a-z0-9+]+://", re.IGNORECASE)
# Cameras also take their password in the query, or in a path such as /user=a&password=b.
_SECRET_TAIL = re.compile(r"\?|(pass|pwd|token|secret|key|auth)\w*=", re.IGNORECASE)
_PASSWORD = re.compile(r"[^:/@\[]+:(?!\d+[/?#])(.*)@")  # what follows the colon is no port


def is_address(text: str) -> bool:
    return bool(_SCHEME.match(text))


def without_secrets(text: str) -> str:
    """`text`, but if it ends in an address, without that one's user, password and query."""
    if not (scheme := _SCHEME.search(text)):
        return text
    rest = text[scheme.end() :]
    tail = _SECRET_TAIL.search(rest)
    return text[: scheme.end()] + rest[rest.rfind("@") + 1 : tail.start() if tail else None]


def for_ffmpeg(address: str) -> str:
    """With its password escaped, or a / or # in that would make a host's name of the rest."""
    scheme, rest = address.split("://", 1)
    if password := _PASSWORD.match(rest):
        escaped = quote(password[1], safe="%")
        rest = rest[: password.start(1)] + escaped + rest[password.end(1) :]
    return f"{scheme.lower()}://{rest}"


def silence_ffmpeg() -> None:
    """Its messages can quote an address whole. OpenCV reads this when it opens its first video."""
    os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")
