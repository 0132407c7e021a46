// Steps through a buffer that CUPTI has not handed back. cuptiActivityGetNextRecord stops at the
// first unfinished record, which would hide all the finished ones behind it.
#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>

#include "preload/cupti/library.h"

namespace warpline::preload {

inline constexpr size_t kBufferBytes = 1 << 20;

// CUPTI keeps this bit set in a record's kind until the record is complete.
inline constexpr uint32_t kUnfinishedBit = 0x8000'0000;

__attribute__((no_sanitize("thread"))) inline uint32_t HeaderAt(const uint8_t* record) {
  return __atomic_load_n(reinterpret_cast<const uint32_t*>(record), __ATOMIC_ACQUIRE);
}

inline uint32_t KindOf(uint32_t header) { return header & ~kUnfinishedBit; }

class RecordWalker {
 public:
  static constexpr size_t kKinds = 128;

  explicit RecordWalker(const CuptiLibrary& cupti) : cupti_(cupti) {}

  // The length of the record at `offset`; 0 if there is none, or none that can be stepped over.
  size_t SizeAt(const uint8_t* buffer, size_t offset) {
    if (offset + sizeof(uint32_t) > kBufferBytes) return 0;
    const uint32_t kind = KindOf(HeaderAt(buffer + offset));
    if (kind == 0) return 0;
    const size_t size = SizeOf(kind);
    if (offset + size > kBufferBytes) return 0;
    return kind == CUPTI_ACTIVITY_KIND_OVERHEAD && HasTrailer(buffer, offset, size) ? 0 : size;
  }

  // Sizes differ between releases, so CUPTI itself is asked. 0 for a kind that it does not know.
  size_t SizeOf(uint32_t kind) {
    if (kind >= kKinds) return 0;
    const size_t size = sizes_[kind].load(std::memory_order_relaxed);
    return size != 0 ? size : Measure(kind);
  }

 private:
  [[gnu::cold]] size_t Measure(uint32_t kind);
  [[gnu::cold]] static bool HasTrailer(const uint8_t* buffer, size_t offset, size_t size);

  const CuptiLibrary& cupti_;
  std::array<std::atomic<uint16_t>, kKinds> sizes_ = {};
};

}  // namespace warpline::preload
