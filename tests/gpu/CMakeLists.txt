# Tests that need a real GPU: scripts/test -L gpu. Several also need PyTorch, Triton and CuPy.
file(GLOB scripts CONFIGURE_DEPENDS *.sh *_test.py)
foreach(script ${scripts})
  cmake_path(GET script STEM name)
  string(REGEX REPLACE _test$ "" name ${name})
  set(interpreter bash)
  if(script MATCHES \\.py$)
    set(interpreter python3)
  endif()
  add_test(NAME gpu.${name} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/with_gpu ${interpreter} ${script}
    WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
  set_tests_properties(gpu.${name} PROPERTIES LABELS gpu SKIP_RETURN_CODE 77 RUN_SERIAL ON
    TIMEOUT 600 ENVIRONMENT BUILD=${PROJECT_BINARY_DIR})
endforeach()
