# Sourced by the other scripts, which run from the top of the checkout.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

# The tests that drive the native code: all but those of features built on it in Python.
native_tests=(tests)
for feature in automatic compare compression docs examples import plot runtime sklearn streaming; do
  native_tests+=("--ignore-glob=tests/*$feature*")
done

# Configures a build in $scratch/build. The arguments go to CMake.
configure() {
  cmake -S . -B "$scratch/build" -G Ninja -DPython_EXECUTABLE="$(command -v python)" \
    -Dpybind11_DIR="$(python -m pybind11 --cmakedir)" "$@" >/dev/null
}

# Builds, and puts the package with that extension ahead of the installed one.
build_and_use() {
  configure "$@"
  cmake --build "$scratch/build" --parallel "$(nproc)" -- --quiet
  mkdir "$scratch/site"
  tar -C python -c --exclude='*.so' treesketch | tar -C "$scratch/site" -x
  cp "$scratch"/build/_core*.so "$scratch/site/treesketch"
  export PYTHONPATH=$scratch/site
}
