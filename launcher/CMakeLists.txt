file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
list(REMOVE_ITEM sources ${CMAKE_CURRENT_SOURCE_DIR}/main.cpp)
add_library(warpline_launcher STATIC ${sources})
target_include_directories(warpline_launcher SYSTEM PRIVATE ${PROTOZERO_INCLUDE_DIR})
target_link_libraries(warpline_launcher PUBLIC warpline_writer fmt::fmt SQLite::SQLite3 ZLIB::ZLIB
  nlohmann_json::nlohmann_json PRIVATE CLI11::CLI11 zstd_static ${CMAKE_DL_LIBS})
include(viewer/assets.cmake)

add_executable(warpline main.cpp)
target_link_libraries(warpline PRIVATE warpline_launcher)
