#pragma once

#include <algorithm>
#include <cstdint>
#include <limits>
#include <vector>

#include "launcher/model/events.h"
#include "launcher/model/range_key.h"

namespace warpline {

struct TimeSpan {
  uint64_t from_ns = 0;
  uint64_t to_ns = std::numeric_limits<uint64_t>::max();
};

inline uint64_t Length(TimeSpan span) { return span.to_ns - std::min(span.from_ns, span.to_ns); }

// Set on a light or watched process once a cut has divided a period for which launches were
// counted.
inline constexpr char kPartialCountsProperty[] = "partial_counts";

// Set on a process that is cut to the ranges of a name, to that name.
inline constexpr char kCutRangeProperty[] = "cut_range";

// Set on such a process if only a part of some replays is kept.
inline constexpr char kCutReplaysProperty[] = "cut_replays";

// Replays of which a cut keeps only the nodes that were captured within one of the labels.
struct ReplayParts {
  std::vector<Label> labels;
  std::vector<uint64_t> starts_ns;  // In order.
};

// The times that a cut keeps of one process.
class Selection {
 public:
  enum class Rule : uint8_t {
    kOverlap,  // Whatever goes on during them.
    kLaunch,   // Calls that begin in them, and those calls' GPU work whenever it runs.
  };

  Selection(std::vector<TimeSpan> spans, Rule rule);

  const std::vector<TimeSpan>& spans() const { return spans_; }
  Rule rule() const { return rule_; }
  bool Touches(uint64_t start_ns, uint64_t end_ns) const;
  bool Holds(uint64_t start_ns, uint64_t end_ns) const;
  // Takes a linked batch.
  void Apply(Batch& batch) const;

  ReplayParts replay_parts;  // The reader leaves out their other nodes.
  bool is_applied = false;   // The source holds nothing else: it was written from this cut.

 private:
  std::vector<TimeSpan> spans_;  // In order, and apart.
  Rule rule_;
};

}  // namespace warpline
