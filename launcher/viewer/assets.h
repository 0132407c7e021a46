// The files under page/, which embed.cmake compiles in.
#pragma once

#include <span>
#include <string_view>

namespace warpline::viewer {

struct Asset {
  std::string_view name;
  std::string_view bytes;
};

std::span<const Asset> Assets();

}  // namespace warpline::viewer
