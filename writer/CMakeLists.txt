file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_library(warpline_writer STATIC ${sources})
target_link_libraries(warpline_writer PUBLIC warpline_options Threads::Threads PRIVATE zstd_static)
target_compile_options(warpline_writer PRIVATE -ffunction-sections -fdata-sections)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  # Or a prefetch for writing would fetch the line only for reading.
  target_compile_options(warpline_writer PRIVATE -mprfchw)
endif()
set_target_properties(warpline_writer PROPERTIES CXX_VISIBILITY_PRESET hidden)
