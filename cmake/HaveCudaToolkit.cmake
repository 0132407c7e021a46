# For scripts/setup: `cmake -DLEAST=13000 -P` fails unless a build would find such a toolkit.
set(WARPLINE_PRELOAD ON)
include(${CMAKE_CURRENT_LIST_DIR}/CudaHeaders.cmake)
if(NOT WARPLINE_NVCC OR NOT WARPLINE_HAVE_CUDA_HEADERS OR WARPLINE_CUDA_VERSION LESS LEAST)
  message(FATAL_ERROR "No CUDA Toolkit of version ${LEAST} or later")
endif()
