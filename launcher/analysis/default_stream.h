// Finds work that could have run beside other work but for the legacy default stream.
#pragma once

#include "launcher/analysis/activity.h"
#include "launcher/analysis/losses.h"

namespace warpline {

class DefaultStreamWatch {
 public:
  explicit DefaultStreamWatch(Tally& tally) : tally_(tally) {}

  // Takes one GPU's work in order of start.
  void Add(const Activity& activity);
  void Finish() { EndTurn(); }

 private:
  // Consecutive work of one stream.
  struct Turn {
    Activity first;
    uint64_t end_ns = 0;
    uint64_t sharable_ns = 0;  // Of work that leaves room for more.
  };

  void EndTurn();

  Tally& tally_;
  Turn earlier_;
  Turn previous_;
  Turn current_;
};

}  // namespace warpline
