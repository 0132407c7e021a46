#pragma once

#include <zlib.h>

#include <cstdint>
#include <string>
#include <string_view>

namespace warpline {

class Deflater {
 public:
  enum class Framing : uint8_t { kZlib, kGzip };

  explicit Deflater(Framing framing);
  ~Deflater() { deflateEnd(&stream_); }
  Deflater(const Deflater&) = delete;
  Deflater& operator=(const Deflater&) = delete;

  // Returns the compressed bytes that are ready. After `last`, a new stream begins.
  std::string Compress(std::string_view bytes, bool last);

 private:
  z_stream stream_{};
};

}  // namespace warpline
