#!/usr/bin/env bash
# install_test.sh BUILD
# shellcheck source=tests/packages/main_job.sh
source "$(dirname "$0")/main_job.sh"

cmake --install "$1" --prefix "$PWD/first" >out
mv first moved
main_job "cmake --install" "$PWD/moved" "$1/tests/programs/kernels"
expect_text "the nvprof link" "$(moved/libexec/warpline/nvprof -i job.nvvp 2>&1)" "======== Profiling"
