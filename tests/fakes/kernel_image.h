// What stands for compiled device code. Its address is the "host function" of a runtime launch,
// and the "image" that cuModuleLoadData and cuLibraryLoadData take.
#pragma once

#include <atomic>
#include <cstdint>

namespace fake {

// The length of a kernel that never ends.
inline constexpr uint64_t kForever = uint64_t{1} << 62;

struct KernelImage {
  // Tells an image from a handle, since launch calls accept both.
  static constexpr uint64_t kTag = 0x4547414d49;

  uint64_t tag = kTag;
  const char* name = "";  // Mangled.
  uint64_t duration_ns = 1000;
  int fault = 0;  // The CUresult with which it takes its context down.
  int registers = 16;
  int static_shared_bytes = 0;
  bool touches_managed = false;        // Its first argument points to unified memory.
  std::atomic<void*> handle{nullptr};  // The runtime's cache.
};

}  // namespace fake
