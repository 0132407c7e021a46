#include "launcher/wlt/export.h"

#include <fmt/core.h>

#include <stdexcept>

#include "launcher/model/excerpt.h"
#include "launcher/model/step_plan.h"
#include "launcher/util/error.h"
#include "launcher/util/output_file.h"
#include "launcher/util/progress.h"
#include "launcher/wlt/facts.h"
#include "writer/common/step_names.h"
#include "writer/format/chunk_encoder.h"

namespace warpline {
namespace {

wlt::Call RecordOf(const Call& call) {
  const int flags =
      (call.captured ? wlt::kCaptured : 0) | (call.unfinished ? wlt::kUnfinishedFlag : 0);
  return {call.start_ns,  call.end_ns, call.correlation,
          call.function,  call.kernel, call.stream,
          call.count - 1, call.result, static_cast<uint16_t>(flags),
          call.stack};
}

wlt::Range RecordOf(const Range& range) {
  return {range.start_ns, range.end_ns,   0,         range.thread, range.end_thread, range.domain,
          range.color,    range.category, range.kind};
}

class SingleFileWriter {
 public:
  explicit SingleFileWriter(const std::string& path) : file_(path, {.overwrite = true}) {
    Write(wlt::BytesOf(wlt::Signed({.kind = wlt::FileKind::kSingle})));
  }

  void AddProcess(Source& source, uint32_t key) {
    Process& process = source.process();
    // What is written may no longer show what the steps were, or their numbers.
    const bool draws_steps =
        (source.selection || !process.step_name.empty()) && PlanToDraw(source) != nullptr;
    if (draws_steps) process.properties[wlt::property::kStepsDrawn] = "yes";
    std::optional<Selection> cut = MarkExcerpt(source);
    // Without this, a launch whose GPU work was cut away would seem to have lost it.
    std::string reconciled;
    wlt::PutFact(reconciled, static_cast<uint8_t>(wlt::FactKind::kProperty), {},
                 std::string(kReconciledProperty) + "=yes");
    const std::string facts = EncodeFacts(process);
    Write(packer_.PackFacts(key, 0, facts + reconciled + EncodeSymbolFacts(process)));

    uint64_t sequence = 0;
    bool leaves_open = false;
    const auto write = [&](const Batch& batch) {
      Write(Encode(batch, process.names).Finish(packer_, key, sequence++));
      leaves_open = !batch.open_ranges.empty();
      batch.open_plain.ForEach([&](const auto& rows) { leaves_open |= !rows.empty(); });
    };
    std::swap(source.selection, cut);
    ReadProcess(source, write, {.draws_steps = draws_steps});
    std::swap(source.selection, cut);
    // What the last chunk leaves open would count as unfinished.
    if (leaves_open) Write(Encode({}, process.names).Finish(packer_, key, sequence++));
    // Reading may have added notes.
    const std::string later_facts = EncodeFacts(process);
    if (later_facts != facts) Write(packer_.PackFacts(key, sequence, later_facts));
  }

  void Commit() {
    Write(packer_.PackIndex(index_, offset_));
    file_.Commit();
  }

 private:
  static wlt::ChunkEncoder Encode(const Batch& batch, const Names& names) {
    wlt::ChunkEncoder encoder([&names](NameId id) { return std::string_view(names[id]); });
    for (const Call& call : batch.calls) encoder.Add(RecordOf(call), call.thread);
    for (const Work& work : batch.work) {
      encoder.Add(
          {work.start_ns, work.end_ns, work.correlation, work.graph_node, batch.shape_of(work)},
          work.from_launch);
    }
    for (const Range& range : batch.ranges) {
      encoder.Add(RecordOf(range), names[range.name], range.unfinished);
    }
    for (const Range& range : batch.open_ranges)
      encoder.AddOpen(RecordOf(range), names[range.name]);
    batch.plain.ForEach([&](const auto& rows) {
      for (const auto& row : rows) encoder.Add(row);
    });
    batch.open_plain.ForEach([&](const auto& rows) {
      for (const auto& row : rows) encoder.AddOpen(row);
    });
    return encoder;
  }

  void Write(const wlt::Chunk& chunk) {
    index_.push_back({offset_, chunk.header});
    Write(chunk.bytes);
  }

  void Write(std::string_view bytes) {
    file_.Write(bytes);
    offset_ += bytes.size();
  }

  OutputFile file_;
  wlt::ChunkPacker packer_;
  std::vector<wlt::IndexEntry> index_;
  uint64_t offset_ = 0;
};

}  // namespace

void ExportWlt(Trace& trace, const std::string& path) {
  try {
    if (trace.sources.size() > wlt::kMaxProcesses) throw std::length_error("too many processes");
    const Progress progress(EstimateEvents(trace));
    SingleFileWriter writer(path);
    for (uint32_t key = 0; key < trace.sources.size(); ++key) {
      writer.AddProcess(*trace.sources[key], key);
    }
    writer.Commit();
  } catch (const std::length_error& error) {
    throw UserError(fmt::format("cannot write {}: {}. Cut the trace with --rank, --from and --to.",
                                path, error.what()));
  }
}

}  // namespace warpline
