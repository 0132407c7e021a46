// From a chunk's columns to the event model. Each function returns false if its section is damaged,
// and then leaves rubbish in its result.
#pragma once

#include <vector>

#include "launcher/model/events.h"
#include "launcher/model/process.h"
#include "launcher/wlt/chunk_file.h"
#include "writer/rows.h"

namespace warpline {

// What went on past a chunk, with names from the process's table.
struct OpenEvents {
  std::vector<wlt::OpenRange> ranges;
  std::vector<wlt::OpenCall> calls;
};

bool DecodeOpen(const Section& section, Names& names, OpenEvents& open);
bool DecodeRanges(const Section& section, Names& names, Batch& batch);
bool DecodeMain(const Section& section, Names& names, Batch& batch);

// Lists them as going on past the batch.
void AddAsOpen(const OpenEvents& open, Batch& batch);
// Lists them as cut short by the end of the record.
void AddAsUnfinished(const OpenEvents& open, const Process& process, Batch& batch);

}  // namespace warpline
