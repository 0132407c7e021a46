#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "writer/live_mapping.h"
#include "writer/recorder.h"
#include "writer/sealer.h"
#include "writer/segment_writer.h"
#include "writer/stage.h"

namespace warpline::wlt {

// All that the recorder's own thread does: it makes the files, moves records from the stage to the
// segments, and stops in good order when it cannot. Nothing here throws.
class Recording {
 public:
  Recording(RecorderOptions options, SignalWord& wake)
      : options_(std::move(options)), wake_(wake), segments_(options_, packer_) {}

  // Returns what went wrong, if anything did.
  std::string Start();
  // Returns how long it may be left alone.
  uint64_t Tick(bool flush);
  void Finish(int exit_status);

  // For any thread, after Start.
  Stage& stage() { return *stage_; }
  const std::string& stem() const { return stem_; }
  void CloseDescriptors();

 private:
  void CreateFiles();
  void Seal(bool even_if_idle);
  void AddFact(uint8_t kind, std::span<const uint64_t> numbers, std::string_view text);
  void AddLosses();
  bool HasSameOpenCalls(const Unsealed& unsealed) const;
  uint64_t SealAge() const;
  template <typename Step>
  std::optional<StopRecording> Attempt(const Step& step);
  void Stop(const StopRecording& stop);
  std::string Explain(const StopRecording& stop) const;

  const RecorderOptions options_;
  SignalWord& wake_;
  FileHeader header_{};
  std::string stem_;
  ChunkPacker packer_;
  SegmentWriter segments_;
  LiveMapping mapping_;
  std::optional<Stage> stage_;
  Sealer sealer_{[this](NameId id) { return stage_->Name(id); }};
  std::vector<OpenCall> sealed_open_calls_;
  uint64_t sealed_ns_ = 0;
  uint64_t verified_ns_ = 0;
  bool is_mid_seal_ = false;
};

}  // namespace warpline::wlt
