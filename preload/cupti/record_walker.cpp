#include "preload/cupti/record_walker.h"

namespace warpline::preload {

size_t RecordWalker::Measure(uint32_t kind) {
  // A record of this kind seems to start at every aligned place, so one step shows the size.
  std::array<uint64_t, 512> scratch{};
  scratch.fill(kind);
  auto* bytes = reinterpret_cast<uint8_t*>(scratch.data());
  CUpti_Activity* record = nullptr;
  for (int step = 0; step < 2; ++step) {
    if (cupti_.ActivityGetNextRecord(bytes, sizeof scratch, &record) != CUPTI_SUCCESS) return 0;
  }
  const auto size = static_cast<uint16_t>(reinterpret_cast<uint8_t*>(record) - bytes);
  sizes_[kind].store(size, std::memory_order_relaxed);
  return size;
}

// An overhead record may point to details. If they follow it in the buffer, its length is unknown.
__attribute__((no_sanitize("thread"))) bool RecordWalker::HasTrailer(const uint8_t* buffer,
                                                                     size_t offset, size_t size) {
  if (size < sizeof(CUpti_ActivityOverhead3)) return false;
  const auto* details = static_cast<const uint8_t*>(
      reinterpret_cast<const CUpti_ActivityOverhead3*>(buffer + offset)->overheadData);
  return details >= buffer + offset + size && details < buffer + kBufferBytes;
}

}  // namespace warpline::preload
