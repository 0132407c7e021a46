# Small programs on the fakes. An RPATH, unlike a RUNPATH, also serves the dlopen calls of the
# libraries that they load, so they and a tracer in them find the fakes with no variable set.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
set(CMAKE_BUILD_RPATH "$ORIGIN/../fakes")
set(CMAKE_BUILD_RPATH_USE_ORIGIN ON)
add_link_options(LINKER:--disable-new-dtags)
add_custom_target(programs)

function(warpline_program name source)
  add_executable(program_${name} ${source})
  target_link_libraries(program_${name} PRIVATE fake_options ${ARGN})
  set_target_properties(program_${name} PROPERTIES OUTPUT_NAME ${name})
  add_dependencies(program_${name} fakes)
  add_dependencies(programs program_${name})
endfunction()

warpline_program(kernels kernels.cpp fake_cudart)
warpline_program(kernels_static kernels.cpp fake_cudart_static)
warpline_program(profiled "profiled.cpp;kineto_client.cpp" fake_cudart fake_cupti13)
