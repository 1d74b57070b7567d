#!/bin/bash
# Runs the kernels' tests on an emulated 64-bit Arm: Debian's arm64 Python, with aarch64 wheels.
#
#   bash .ci/run_on_arm.sh FOLDER [PYTEST ARGUMENT...]
#
# It needs mmdebstrap, qemu-user-static and pip. The system and the compiled kernels are kept in
# FOLDER. Emulation says that the results are right on Arm, and nothing of their speed.
set -euo pipefail
folder=$(realpath -m "${1:?name a folder for the Arm system}")
shift
cd "$(dirname "$0")/.."

if [[ ! -e $folder/ready ]]; then
    mkdir -p "$folder"
    [[ -e $folder/system/usr/bin/python3.11 ]] || mmdebstrap --variant=extract --architectures=arm64 \
        --include=python3,libstdc++6,libgomp1 bookworm "$folder/system"
    opencv=$(sed -n 's/^opencv-python==\([0-9.]*\).*/\1/p' standalone/constraints.txt | tail -1)
    python3 -m pip install --quiet --upgrade --target "$folder/site" --only-binary=:all: \
        --python-version 3.11 --platform manylinux2014_aarch64 --platform manylinux_2_28_aarch64 \
        numba "opencv-python-headless==$opencv" pillow pytest pyyaml scipy threadpoolctl tqdm
    touch "$folder/ready"
fi
# The detectors are found through the package's entry points.
python3 setup.py --quiet egg_info --egg-base "$folder/site"

# Python takes this script for itself, so the processes that a test starts are emulated too.
cat >"$folder/python" <<'END'
#!/bin/sh
system=$(dirname "$0")/system
PYTHONHOME=$system/usr exec qemu-aarch64-static -cpu cortex-a72 -L "$system" -0 "$0" \
    "$system/usr/bin/python3.11" "$@"
END
chmod +x "$folder/python"

kernels=(test/runtime/test_{ranking,simd}.py test/detectors/test_{channels,verifier,hog,hos}.py test/samplers/test_samplers.py)
export NUMBA_CACHE_DIR=$folder/kernels PYTHONPYCACHEPREFIX=$folder/bytecode
export PYTHONPATH=$PWD:$folder/site OPENBLAS_NUM_THREADS=1
exec "$folder/python" -m pytest -p no:cacheprovider "${@:-${kernels[@]}}"
