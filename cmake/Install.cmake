set(generated ${PROJECT_BINARY_DIR}/share)
file(MAKE_DIRECTORY ${generated})
add_custom_command(OUTPUT ${generated}/warpline.1 ${generated}/warpline.bash
  COMMAND warpline help man > ${generated}/warpline.1
  COMMAND warpline help bash > ${generated}/warpline.bash
  DEPENDS warpline COMMENT "Writing the manual page and shell completion" VERBATIM)
add_custom_target(manual ALL DEPENDS ${generated}/warpline.1 ${generated}/warpline.bash)

install(TARGETS warpline DESTINATION ${CMAKE_INSTALL_BINDIR})
if(TARGET warpline_preload)
  install(TARGETS warpline_preload DESTINATION ${CMAKE_INSTALL_LIBDIR})
endif()
install(FILES ${generated}/warpline.1 DESTINATION ${CMAKE_INSTALL_DATADIR}/man/man1)
install(FILES ${generated}/warpline.bash RENAME warpline
  DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions)
install(FILES LICENSE README.md DESTINATION ${CMAKE_INSTALL_DATADIR}/doc/warpline)
install(DIRECTORY docs DESTINATION ${CMAKE_INSTALL_DATADIR}/doc/warpline)

# Off the PATH, where it would hide a real nvprof. A wheel cannot hold links.
if(NOT SKBUILD)
  file(CREATE_LINK ../../bin/warpline ${generated}/nvprof SYMBOLIC)
  install(FILES ${generated}/nvprof DESTINATION libexec/warpline)
endif()

set(CPACK_GENERATOR TGZ DEB)
set(CPACK_STRIP_FILES ON)
set(CPACK_PACKAGE_FILE_NAME warpline-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_PACKAGE_CONTACT "The Warpline project")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "Tracer for unmodified CUDA programs")
set(CPACK_PACKAGE_DESCRIPTION "Records calls and GPU work, and shows where the time went.")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION devel)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL aarch64)
  set(CPACK_DEBIAN_PACKAGE_ARCHITECTURE arm64)
endif()
if(WARPLINE_PORTABLE)
  set(CPACK_DEBIAN_PACKAGE_DEPENDS "libc6 (>= 2.28)")
else()
  set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
endif()
include(CPack)
