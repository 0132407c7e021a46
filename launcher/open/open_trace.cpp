#include "launcher/open/open_trace.h"

#include <fmt/format.h>
#include <sys/stat.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <cstring>
#include <set>
#include <tuple>

#include "launcher/cluster/clocks.h"
#include "launcher/kineto/import.h"
#include "launcher/model/excerpt.h"
#include "launcher/model/graph_cut.h"
#include "launcher/model/watching.h"
#include "launcher/nvvp/import.h"
#include "launcher/open/foreign_file.h"
#include "launcher/open/missing_ranks.h"
#include "launcher/open/name_stacks.h"
#include "launcher/open/step_cut.h"
#include "launcher/util/error.h"
#include "launcher/util/file_names.h"
#include "launcher/util/text.h"
#include "launcher/wlt/chunk_file.h"
#include "launcher/wlt/import.h"
#include "writer/common/control.h"
#include "writer/common/job_label.h"
#include "writer/common/paths.h"
#include "writer/common/values.h"
#include "writer/format/label_domains.h"

namespace warpline {
namespace {

constexpr size_t kMaxListedNames = 20;

uint64_t ParseTime(std::string_view flag, const std::string& text, uint64_t fallback) {
  if (text.empty()) return fallback;
  if (const auto time_ns = wlt::ParseDuration(text)) return *time_ns;
  throw UserError(fmt::format("{} takes {}, not '{}'.", flag, wlt::kDurationHint, Printable(text)));
}

uint64_t SaturatingSum(uint64_t a, uint64_t b) { return a + std::min(b, UINT64_MAX - a); }

// What `run.wlt/*` matches besides the recorded files.
bool IsFolderFitting(const std::string& path) {
  const std::string_view name = wlt::BaseName(path);
  return (name == wlt::kJobLabelFile || name == wlt::kControlFolder) &&
         !wlt::ReadJobLabel(path.substr(0, path.size() - name.size()) + ".").empty();
}

// The parts of `spans` within `limits`, which are in order and apart.
std::vector<TimeSpan> Overlaps(const std::vector<TimeSpan>& spans,
                               const std::vector<TimeSpan>& limits) {
  std::vector<TimeSpan> parts;
  for (const TimeSpan& span : spans) {
    auto limit = std::ranges::lower_bound(limits, span.from_ns, {}, &TimeSpan::to_ns);
    for (; limit != limits.end() && limit->from_ns <= span.to_ns; ++limit) {
      parts.push_back({std::max(span.from_ns, limit->from_ns), std::min(span.to_ns, limit->to_ns)});
    }
  }
  return parts;
}

// What was written from a cut reads as that cut did.
void KeepExcerpt(Source& source) {
  std::optional<Selection> excerpt = ExcerptOf(source.process());
  if (!excerpt) return;
  if (source.selection) {
    const Selection::Rule rule = std::max(source.selection->rule(), excerpt->rule());
    excerpt.emplace(Overlaps(source.selection->spans(), excerpt->spans()), rule);
    excerpt->replay_parts = std::move(source.selection->replay_parts);
  }
  source.selection = std::move(excerpt);
}

class TraceOpener {
 public:
  TraceOpener(const Cut& cut, const WarningHandler& warn_later)
      : cut_(cut),
        span_{ParseTime("--from", cut.from, 0), ParseTime("--to", cut.to, UINT64_MAX)},
        importer_(
            trace_, [this](const auto& stem, const auto& header) { return IsWanted(stem, header); },
            warn_later) {
    if (span_.from_ns > span_.to_ns) {
      throw UserError(fmt::format("--from {} is later than --to {}. Swap them.", cut.from, cut.to));
    }
    if (!cut.ranks.empty() && !(ranks_ = wlt::ParseRankList(cut.ranks))) {
      throw UserError(
          fmt::format("--rank takes {}, not '{}'.", wlt::kRankListHint, Printable(cut.ranks)));
    }
  }

  Trace Open(const std::vector<std::string>& paths) {
    if (paths.empty()) throw UserError("no trace was given. Name a .wlt folder or file.");
    for (const std::string& path : paths) {
      if (paths.size() == 1 || !IsFolderFitting(path)) AddPath(TraceNamed(path));
    }
    importer_.Finish();
    profiles_.Finish();
    NameStacks(importer_.imported());
    for (const auto& source : trace_.sources) NoteStart(source->process().start_ns);
    if (origin_ns_ != UINT64_MAX) trace_.origin_ns = origin_ns_;
    KeepRanks(paths.front());
    if (cut_.images.empty()) NoteMissingRanks(trace_, ranks_);
    std::ranges::stable_sort(trace_.sources, {}, [](const std::unique_ptr<Source>& source) {
      const Process& process = source->process();
      return std::tuple(process.rank.value_or(wlt::kNoRank), std::string_view(process.host),
                        process.pid, process.start_ns);
    });
    for (const auto& source : trace_.sources) {
      source->process().names.ShareRoomAmong(trace_.sources.size());
    }
    AlignHosts();
    span_ = {SaturatingSum(trace_.origin_ns, span_.from_ns),
             SaturatingSum(trace_.origin_ns, span_.to_ns)};
    if (!cut_.step.empty()) NameSteps(trace_, cut_.step);
    if (!cut_.steps.empty()) step_spans_ = FindSteps(trace_, cut_.steps);
    if (!cut_.range.empty()) {
      KeepRange();
    } else if (!cut_.steps.empty()) {
      for (size_t index = 0; index < trace_.sources.size(); ++index)
        KeepLaunches(index, {TimeSpan{}});
    } else if (!cut_.from.empty() || !cut_.to.empty()) {
      KeepSpan();
    }
    for (const auto& source : trace_.sources) KeepExcerpt(*source);
    return std::move(trace_);
  }

 private:
  void AddPath(const std::string& path) {
    struct stat status {};
    if (stat(path.c_str(), &status) != 0) {
      throw UserError(fmt::format("cannot open {}: {}. Check the name.", path, strerror(errno)));
    }
    if (!seen_paths_.emplace(status.st_dev, status.st_ino).second) return;
    if (S_ISDIR(status.st_mode)) {
      RefuseCompressedFolder(path);
      RefuseParquetDataset(path);
      if (!HoldsRecordings(path) && profiles_.AddFolder(path)) {
        return;
      }
      return importer_.AddFolder(path);
    }
    if (!S_ISREG(status.st_mode)) {
      throw UserError(path + " is not a regular file. A trace cannot be piped in; save it first.");
    }

    const InputFile file(path);
    if (file.error() == EWOULDBLOCK) {
      throw UserError(path + " is in use by a running job. Name its folder instead.");
    }
    std::string start;
    file.Read(0, std::min<uint64_t>(file.size(), kTellingBytes), start);
    if (start.starts_with("SQLite format 3")) return trace_.sources.push_back(OpenNvvp(path));
    const std::string_view magic(wlt::kFileMagic.data(), wlt::kFileMagic.size());
    if (file.error() != 0 || start.starts_with(magic)) return importer_.AddFile(path);
    if (!profiles_.AddFile(path)) RefuseForeignFile(path, start);
  }

  void NoteStart(uint64_t start_ns) {
    if (start_ns != 0) origin_ns_ = std::min(origin_ns_, start_ns);
  }

  void AlignHosts() {
    trace_.clocks = AlignClocks(trace_.sources);
    if (trace_.clocks.empty()) return;
    // The ranks that were left out keep their say in the origin, though on their own clocks.
    if (!ranks_ && cut_.images.empty()) origin_ns_ = UINT64_MAX;
    for (const auto& source : trace_.sources) NoteStart(source->process().start_ns);
    if (origin_ns_ != UINT64_MAX) trace_.origin_ns = origin_ns_;
  }

  // A process outside any parallel job counts as rank 0.
  bool HasWantedRank(std::optional<uint32_t> rank) {
    seen_ranks_.insert(rank.value_or(0));
    return !ranks_ || ranks_->Contains(rank.value_or(0));
  }

  bool IsWanted(const std::string& stem, const wlt::FileHeader& header) {
    const bool is_wanted =
        (cut_.images.empty() || std::ranges::find(cut_.images, stem) != cut_.images.end()) &&
        (header.rank == wlt::kNoRank || HasWantedRank(header.rank));
    if (!is_wanted && header.keeps_last == 0) NoteStart(header.start_ns);
    return is_wanted;
  }

  void KeepRanks(const std::string& path) {
    const bool has_ranks =
        !seen_ranks_.empty() || std::ranges::any_of(trace_.sources, [](const auto& source) {
          return source->process().rank.has_value();
        });
    std::erase_if(trace_.sources, [&](const std::unique_ptr<Source>& source) {
      const std::optional<uint32_t> rank = source->process().rank;
      return (ranks_ && has_ranks && !rank) || !HasWantedRank(rank);
    });
    if (!trace_.sources.empty()) return;
    if (!ranks_ || seen_ranks_.empty()) {
      throw UserError(path + " holds none of the processes asked for.");
    }
    if (!has_ranks) {
      throw UserError(
          fmt::format("{} has no ranks, so each process counts as rank 0. Leave out --rank, or "
                      "name only the files wanted.",
                      path));
    }
    throw UserError(fmt::format("{} has no rank in {}. It has {}, from {} to {}.", path, cut_.ranks,
                                Counted(seen_ranks_.size(), "rank"), *seen_ranks_.begin(),
                                *seen_ranks_.rbegin()));
  }

  void KeepSpan() {
    uint64_t end_ns = trace_.origin_ns;
    for (const auto& source : trace_.sources) {
      source->selection.emplace(std::vector{span_}, Selection::Rule::kOverlap);
      ReadAsFullWithinDetail(*source);
      end_ns = std::max(end_ns, source->process().end_ns);
    }
    if (span_.from_ns <= end_ns) return;
    trace_.warnings.push_back(
        fmt::format("--from {} is past the end of the trace, which lasts {}.", cut_.from,
                    FormatDuration(static_cast<double>(end_ns - trace_.origin_ns))));
  }

  // Keeps what was launched in these spans, within --from, --to and --steps.
  void KeepLaunches(size_t index, std::vector<TimeSpan> spans) const {
    spans = Overlaps(spans, {span_});
    if (!step_spans_.empty()) spans = Overlaps(spans, step_spans_[index]);
    Source& source = *trace_.sources[index];
    source.selection.emplace(std::move(spans), Selection::Rule::kLaunch);
    ReadAsFullWithinDetail(source);
  }

  void KeepRange() {
    std::vector<std::set<NameId>> others(trace_.sources.size());
    std::atomic<bool> found = false;
    ForEachProcess(trace_, [&](size_t index) {
      if (SelectRange(index, others[index])) found = true;
    });
    if (found) return;
    std::set<std::string> names;
    for (size_t i = 0; i < others.size() && names.size() < kMaxListedNames; ++i) {
      for (const NameId id : others[i])
        names.insert(Printable(trace_.sources[i]->process().names[id]));
    }
    throw UserError(fmt::format(
        "the trace has no NVTX range named '{}'. {}", Printable(cut_.range),
        names.empty() ? "It has no ranges at all."
                      : fmt::format("Among its ranges are: {}.", fmt::join(names, ", "))));
  }

  // Returns whether the range occurs, and lists some others.
  bool SelectRange(size_t index, std::set<NameId>& others) const {
    Source& source = *trace_.sources[index];
    Names& names = source.process().names;
    source.process().properties[kCutRangeProperty] = cut_.range;
    const NameId wanted = names.Intern(cut_.range);
    // As `summary --by range` prints it.
    const auto is_qualified = [&](Label label) {
      return label.domain != 0 && cut_.range.starts_with(names[label.domain]) &&
             cut_.range == names[label.domain] + ":" + names[label.name];
    };
    bool found = false;
    const auto is_wanted = [&](Label label) {
      if (label.name == wanted || is_qualified(label)) return found = true;
      if (!found && others.size() < kMaxListedNames && names[label.domain] != kOpDomain)
        others.insert(names.Intern(names[label.name]));
      return false;
    };
    std::vector<TimeSpan> spans;
    source.ReadRanges([&](Batch& batch) {
      for (const Range& range : batch.ranges) {
        if (!range.is_nvtx() || range.kind == RangeKind::kMark) continue;
        if (is_wanted({range.name, range.domain})) spans.push_back({range.start_ns, range.end_ns});
      }
    });
    ReplayParts parts = FindReplayParts(source, is_wanted);
    const Selection on_host(spans, Selection::Rule::kLaunch);
    std::erase_if(parts.starts_ns, [&](uint64_t ns) { return on_host.Touches(ns, ns); });
    for (const uint64_t ns : parts.starts_ns) spans.push_back({ns, ns});
    KeepLaunches(index, std::move(spans));
    if (!parts.starts_ns.empty()) source.process().properties[kCutReplaysProperty] = "yes";
    if (source.process().is_watched() && !parts.starts_ns.empty()) {
      source.process().AddNote(
          wlt::NoteLevel::kRemark,
          "A range inside a graph is timed only in detail windows, and its part of a replay shows "
          "as one graph. For its kernels, add a window's --from and --to, which `warpline info` "
          "lists.");
    }
    if (source.selection) source.selection->replay_parts = std::move(parts);
    return found;
  }

  const Cut& cut_;
  TimeSpan span_;
  std::vector<std::vector<TimeSpan>> step_spans_;  // By source, with --steps.
  std::optional<wlt::RankList> ranks_;
  Trace trace_;
  WltImporter importer_;
  KinetoImporter profiles_{trace_};
  uint64_t origin_ns_ = UINT64_MAX;
  std::set<uint32_t> seen_ranks_;
  std::set<std::pair<dev_t, ino_t>> seen_paths_;
};

}  // namespace

Trace OpenTrace(const std::vector<std::string>& paths, const Cut& cut,
                const WarningHandler& warn_later) {
  return TraceOpener(cut, warn_later).Open(paths);
}

}  // namespace warpline
