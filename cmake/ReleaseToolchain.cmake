# Builds for glibc 2.28 with what `scripts/setup release` installs. WARPLINE_ARCH is x86_64 or
# aarch64.
list(APPEND CMAKE_TRY_COMPILE_PLATFORM_VARIABLES WARPLINE_ARCH)
cmake_path(SET deps NORMALIZE ${CMAKE_CURRENT_LIST_DIR}/../.deps)
set(triple ${WARPLINE_ARCH}-conda-linux-gnu)
set(sysroot ${deps}/release/${triple}/sysroot)

set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR ${WARPLINE_ARCH})
set(CMAKE_C_COMPILER ${deps}/release/bin/${triple}-gcc)
set(CMAKE_CXX_COMPILER ${deps}/release/bin/${triple}-g++)
# conda's compilers add their own folder as an RPATH. The built-in specs take that back.
set(specs ${deps}/release/${triple}.specs)
if(NOT EXISTS ${specs})
  execute_process(COMMAND ${CMAKE_C_COMPILER} -dumpspecs OUTPUT_FILE ${specs})
endif()
foreach(kind EXE SHARED MODULE)
  set(CMAKE_${kind}_LINKER_FLAGS_INIT -specs=${specs})
endforeach()
set(CMAKE_LIBRARY_ARCHITECTURE ${WARPLINE_ARCH}-linux-gnu)
set(CMAKE_FIND_ROOT_PATH ${deps}/libraries-${WARPLINE_ARCH})
set(CMAKE_FIND_ROOT_PATH_MODE_PROGRAM NEVER)
set(CMAKE_FIND_ROOT_PATH_MODE_INCLUDE ONLY)
set(CMAKE_FIND_ROOT_PATH_MODE_LIBRARY ONLY)
set(CMAKE_FIND_ROOT_PATH_MODE_PACKAGE ONLY)
# GCC 14 warns wrongly about fmt 9.
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG -Wno-array-bounds -Wno-stringop-overflow"
  CACHE STRING "")
set(WARPLINE_PORTABLE ON CACHE BOOL "")

if(WARPLINE_ARCH STREQUAL CMAKE_HOST_SYSTEM_PROCESSOR)
  set(CMAKE_CROSSCOMPILING_EMULATOR env)
else()
  set(CMAKE_CROSSCOMPILING_EMULATOR qemu-${WARPLINE_ARCH}-static -L ${sysroot})
endif()
