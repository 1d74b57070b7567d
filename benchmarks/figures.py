"""Measure the figures, and rewrite docs/figures.md. Run it on a quiet machine.

Each section of the page is a function in this folder, and its docstring is the method. Name some
sections, or the files that hold them, to measure only those and keep the rest of the page.
"""

import argparse
import importlib
import inspect
import platform
import re
import time
from importlib.metadata import version
from pathlib import Path

from common import DOCS, SECTIONS, Inputs, Section

from active_sampling_ros.runtime.threads import limit_library_threads

# In the page's order.
FILES = (
    *("speed", "people", "networks", "hos", "identities", "positions"),
    *("video", "scaling", "node", "recipe", "plugin", "paper"),
)
PAGE = DOCS / "figures.md"
PREFACE = """\
# Figures

One command measures and writes this page. Name sections, such as `speed.headline` or `hos`, to
measure only those.

```sh
./run python benchmarks/figures.py DATA --model yolox_nano.onnx
```

Times are from a decoded BGR array to final boxes, warm and on one thread, with each frame timed
once and in order. They were taken on {machine}.
That machine is shared, so times vary by up to a quarter, and ratios by a tenth. Nothing was timed
on an Arm board or a robot. [Evaluation](evaluation.md) defines DR, MR and AP, and
[Development](development.md#benchmarks) says what `DATA` holds.
"""


def machine() -> str:
    cpus = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text()) or ["?"]
    libraries = ", ".join(f"{x} {version(x)}" for x in ("numba", "opencv-python", "onnxruntime"))
    return (
        f"{len(cpus)} cores of an {cpus[0]}, with Python {platform.python_version()}, {libraries}"
    )


def measured(section: Section, inputs: Inputs) -> str:
    """A section's text. Its rows are printed as they come."""
    lines = [f"## {section.title}", "", f"<!-- {section.name} -->"]
    lines += [inspect.getdoc(section.measure) or "", ""]
    for number, row in enumerate(section.measure(inputs)):
        lines.append("| " + " | ".join(map(str, row)) + " |")
        print(lines[-1], flush=True)
        if not number:
            lines.append("|" + "---|" * len(row))
    return "\n".join(lines) + "\n"


def rewrite(name: str, text: str) -> None:
    """Put one section into the page, and drop those that no longer exist."""
    parts = re.split(r"\n(?=## )", PAGE.read_text())[1:] if PAGE.exists() else []
    texts = {re.findall(r"<!-- (\S+) -->", part)[0]: part for part in parts} | {name: text}
    ordered = [texts[section.name] for section in SECTIONS if section.name in texts]
    PAGE.write_text("\n".join([PREFACE.format(machine=machine()), *ordered]))


def main() -> None:
    for file in FILES:
        if Path(__file__).with_name(f"{file}.py").exists():
            importlib.import_module(file)
    SECTIONS.sort(key=lambda section: FILES.index(section.measure.__module__))
    names = [*FILES, *(section.name for section in SECTIONS)]
    parser = argparse.ArgumentParser(description=__doc__, epilog=f"sections: {', '.join(names)}")
    parser.add_argument("data", type=Path, metavar="DATA")
    parser.add_argument("sections", nargs="*", metavar="SECTION")
    parser.add_argument("--model", default="yolox-nano", help="the network to measure with")
    parser.add_argument("--print", action="store_true", help="leave the page as it is")
    arguments = parser.parse_intermixed_args()
    if unknown := set(arguments.sections) - set(names):
        parser.error(f"no section is called {', '.join(sorted(unknown))}")

    limit_library_threads(1)
    for section in SECTIONS:
        if {section.name, section.measure.__module__} & set(arguments.sections or FILES):
            print(f"\n{section.name}", flush=True)
            began = time.monotonic()
            text = measured(section, Inputs(arguments.data, arguments.model))
            print(f"({time.monotonic() - began:.0f} s)")
            if not arguments.print:
                rewrite(section.name, text)


if __name__ == "__main__":
    main()
