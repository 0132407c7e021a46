# Finds the headers that libwarpline.so compiles against. No CUDA library is ever linked.
set(WARPLINE_HAVE_CUDA_HEADERS OFF)
if(NOT WARPLINE_PRELOAD)
  return()
endif()

# A toolkit under .deps/ is there because scripts/setup found none that would do.
set(cuda_roots ${CUDAToolkit_ROOT} ${CMAKE_CURRENT_LIST_DIR}/../.deps/cuda $ENV{CUDA_HOME}
  $ENV{CUDA_PATH})
find_program(WARPLINE_NVCC nvcc HINTS ${cuda_roots} PATHS /usr/local/cuda PATH_SUFFIXES bin)
if(WARPLINE_NVCC)
  cmake_path(GET WARPLINE_NVCC PARENT_PATH nvcc_folder)
  list(APPEND cuda_roots ${nvcc_folder}/..)
endif()
# The headers are the same for every processor, so a cross build takes them from this machine.
set(where HINTS ${cuda_roots} NO_CMAKE_FIND_ROOT_PATH PATH_SUFFIXES include extras/CUPTI/include
  targets/x86_64-linux/include targets/sbsa-linux/include)
find_path(CUDA_INCLUDE_DIR cuda.h ${where})
find_path(CUPTI_INCLUDE_DIR cupti.h ${where})
find_path(NVTX_INCLUDE_DIR nvtx3/nvToolsExt.h ${where})

if(CUDA_INCLUDE_DIR AND CUPTI_INCLUDE_DIR AND NVTX_INCLUDE_DIR)
  file(STRINGS ${CUDA_INCLUDE_DIR}/cuda.h WARPLINE_CUDA_VERSION REGEX "^#define CUDA_VERSION ")
  string(REGEX MATCH "[0-9]+" WARPLINE_CUDA_VERSION "${WARPLINE_CUDA_VERSION}")
  if(WARPLINE_CUDA_VERSION GREATER_EQUAL 12000)
    set(WARPLINE_HAVE_CUDA_HEADERS ON)
  endif()
endif()

if(CMAKE_SCRIPT_MODE_FILE)
  return()
elseif(WARPLINE_HAVE_CUDA_HEADERS)
  add_library(cuda_headers INTERFACE)
  target_include_directories(cuda_headers SYSTEM INTERFACE
    ${CUDA_INCLUDE_DIR} ${CUPTI_INCLUDE_DIR} ${NVTX_INCLUDE_DIR})
else()
  message(WARNING "No headers of CUDA 12 or 13 (cuda.h, cupti.h, nvtx3) were found, so only the "
    "launcher is built: it reads traces but cannot record. scripts/setup installs them; "
    "-DCUDAToolkit_ROOT=DIR names a toolkit that is already there.")
endif()
