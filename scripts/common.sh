# shellcheck shell=bash
# Shared by the scripts beside it, which all work from the repository's root.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

deps=$PWD/.deps
build=${BUILD:-build}
export PATH=$PATH:$deps/tools/bin
[[ ! -d $deps/node ]] || PATH=$deps/node/bin:$PATH
export CMAKE_BUILD_PARALLEL_LEVEL=${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}
export CTEST_PARALLEL_LEVEL=${CTEST_PARALLEL_LEVEL:-$(nproc)}

say() { printf '== %s\n' "$*" >&2; }

fail() {
  printf '%s: %s\n' "$0" "$*" >&2
  exit 1
}

have() { command -v "$1" >/dev/null; }

# configure FOLDER [CMAKE_FLAG...]
configure() {
  local folder=$1 generator=()
  shift
  if [[ ! -f $folder/CMakeCache.txt ]] && have ninja; then generator=(-G Ninja); fi
  cmake -S . -B "$folder" "${generator[@]}" --log-level=WARNING "$@"
}

has_gpu() { [[ $("$build/bin/warpline" doctor) == *"Recording should work"* ]]; }
