# Finds the headers that libwarpline.so compiles against. No CUDA library is ever linked.
set(WARPLINE_HAVE_CUDA_HEADERS OFF)
if(NOT WARPLINE_PRELOAD)
  return()
endif()

find_program(WARPLINE_NVCC nvcc HINTS ${CUDAToolkit_ROOT} ENV CUDA_HOME ENV CUDA_PATH
  PATHS /usr/local/cuda PATH_SUFFIXES bin)
set(cuda_roots ${CUDAToolkit_ROOT} $ENV{CUDA_HOME} $ENV{CUDA_PATH})
if(WARPLINE_NVCC)
  cmake_path(GET WARPLINE_NVCC PARENT_PATH nvcc_folder)
  list(APPEND cuda_roots ${nvcc_folder}/..)
endif()
set(cuda_suffixes include extras/CUPTI/include targets/x86_64-linux/include
  targets/sbsa-linux/include)
find_path(CUDA_INCLUDE_DIR cuda.h HINTS ${cuda_roots} PATH_SUFFIXES ${cuda_suffixes})
find_path(CUPTI_INCLUDE_DIR cupti.h HINTS ${cuda_roots} PATH_SUFFIXES ${cuda_suffixes})
find_path(NVTX_INCLUDE_DIR nvtx3/nvToolsExt.h HINTS ${cuda_roots} PATH_SUFFIXES ${cuda_suffixes})

if(CUDA_INCLUDE_DIR AND CUPTI_INCLUDE_DIR AND NVTX_INCLUDE_DIR)
  set(WARPLINE_HAVE_CUDA_HEADERS ON)
  add_library(cuda_headers INTERFACE)
  target_include_directories(cuda_headers SYSTEM INTERFACE
    ${CUDA_INCLUDE_DIR} ${CUPTI_INCLUDE_DIR} ${NVTX_INCLUDE_DIR})
else()
  message(WARNING "No CUDA Toolkit headers (cuda.h, cupti.h, nvtx3) were found, so only the "
    "launcher is built: it reads traces but cannot record. scripts/setup installs them; "
    "-DCUDAToolkit_ROOT=DIR names a toolkit that is already there.")
endif()
