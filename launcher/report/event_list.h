// --print-gpu-trace and --print-api-trace: a line for each event.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "launcher/model/trace.h"
#include "launcher/report/event_order.h"
#include "launcher/report/style.h"

namespace warpline::report {

// One table, in which the processes follow each other.
class EventList {
 public:
  // Reads the sources once, to choose the columns and their units.
  EventList(std::span<const std::unique_ptr<Source>> sources, const Style& style);

  const std::vector<Account>& accounts() const { return accounts_; }
  void PrintTable(const Print& print);

  // What the events turned out to hold.
  struct Contents {
    uint64_t first_ns = UINT64_MAX;
    uint64_t last_ns = 0;
    double longest_ns = 0;
    double most_static_bytes = 0;
    double most_dynamic_bytes = 0;
    double most_bytes = 0;
    double highest_rate = 0;
    size_t context_width = 8;
    size_t stream_width = 8;

    bool copies = false;
    bool peer_copies = false;
    bool migrations = false;
    bool any_gpu_work = false;
  };

 private:
  std::span<const std::unique_ptr<Source>> sources_;
  const Style& style_;
  std::vector<EventOrder> orders_;
  std::vector<Account> accounts_;
  Contents contents_;
};

}  // namespace warpline::report
