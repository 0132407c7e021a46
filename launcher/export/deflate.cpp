#include "launcher/export/deflate.h"

#include <array>
#include <new>

namespace warpline {

Deflater::Deflater(Framing framing) {
  const int window_bits = MAX_WBITS + (framing == Framing::kGzip ? 16 : 0);
  if (deflateInit2(&stream_, Z_BEST_SPEED, Z_DEFLATED, window_bits, 8, Z_DEFAULT_STRATEGY) !=
      Z_OK) {
    throw std::bad_alloc();
  }
}

std::string Deflater::Compress(std::string_view bytes, bool last) {
  stream_.next_in = reinterpret_cast<Bytef*>(const_cast<char*>(bytes.data()));
  stream_.avail_in = bytes.size();
  std::string compressed;
  std::array<char, 1 << 16> block;
  do {
    stream_.next_out = reinterpret_cast<Bytef*>(block.data());
    stream_.avail_out = block.size();
    deflate(&stream_, last ? Z_FINISH : Z_NO_FLUSH);
    compressed.append(block.data(), block.size() - stream_.avail_out);
  } while (stream_.avail_out == 0);
  if (last) deflateReset(&stream_);
  return compressed;
}

}  // namespace warpline
