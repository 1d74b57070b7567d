"""Check that every kernel compiles to aarch64 machine code. Run it after the tests.

The tests leave each kernel in numba's cache, for the argument types that it really gets. LLVM is
handed the same code again with a Raspberry Pi 4 as its target, and anything that only x86 has is
a fault. Nothing is run, so this says nothing of results or speed on Arm.
"""

import importlib
import pkgutil
import re
import sys

import llvmlite.binding as llvm
from numba.core.caching import FunctionCache
from numba.core.dispatcher import Dispatcher

import active_sampling_ros
from active_sampling_ros.runtime.shuffles import PICK_ON_ARM, PICK_ON_X86

TRIPLE = "aarch64-unknown-linux-gnu"


def kernels() -> dict[str, Dispatcher]:
    """All that Python calls. The steps that they call are part of their code."""
    found = {}
    for module in pkgutil.walk_packages(active_sampling_ros.__path__, "active_sampling_ros."):
        if module.name.startswith("active_sampling_ros.ros.") or module.name.endswith("__main__"):
            continue
        for value in vars(importlib.import_module(module.name)).values():
            if isinstance(value, Dispatcher) and isinstance(value._cache, FunctionCache):
                found[f"{value.__module__}.{value.__name__}"] = value
    return found


def cached_code(kernel: Dispatcher) -> list[str]:
    """The kernel's LLVM code, for each signature in the cache."""
    for signature, *_ in kernel._cache._cache_file._load_index():
        kernel.compile(signature)
    return [str(x.library._get_module_for_linking()) for x in kernel.overloads.values()]


def compile_for_arm(code: str) -> bytes:
    # Before the code was cached, the x86 back end put its own spelling on numba's portable atomic
    # reference counts. An ordinary call stands in for it.
    code = code.replace("@llvm.x86.atomic.", "@atomic.").replace(" immarg", "")
    code = code.replace(PICK_ON_X86, PICK_ON_ARM)  # as `picked` does on an Arm board
    if foreign := re.search(r"@llvm\.x86\.[\w.]+| asm ", code):
        raise ValueError(f"it uses {foreign[0].strip()}")
    machine = llvm.Target.from_triple(TRIPLE).create_target_machine(cpu="cortex-a72", opt=1)
    module = llvm.parse_assembly(re.sub(r'"target-(cpu|features)"="[^"]*"', "", code))
    module.triple, module.data_layout = TRIPLE, str(machine.target_data)
    module.verify()
    return machine.emit_object(module)


def main() -> int:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    found, faults = kernels(), []
    for name, kernel in sorted(found.items()):
        try:
            if not [compile_for_arm(code) for code in cached_code(kernel)]:
                raise ValueError("no test has compiled it")
        except ValueError as error:
            faults.append(f"{name}: {error}")
    print(
        *faults, f"{len(found) - len(faults)} of {len(found)} kernels compile for aarch64", sep="\n"
    )
    return 1 if faults or not found else 0


if __name__ == "__main__":
    sys.exit(main())
