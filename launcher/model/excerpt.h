// A .wlt that was written from a cut or a flight recorder's tail has the ranges, allocations and
// readings that reach into that part, so it must say where the part lies.
#pragma once

#include <map>
#include <optional>
#include <vector>

#include "launcher/model/source.h"

namespace warpline {

inline constexpr size_t kMostSpansInFact = 90;

// Notes in the process's properties what part of it the source gives, unless that is all. Returns
// what to write: that part, and the launches of its work, which hold the labels.
std::optional<Selection> MarkExcerpt(Source& source);
// The cut that it was written from.
std::optional<Selection> ExcerptOf(const Process& process);
// Under --steps, by the start of each unbroken stretch of steps: when the GPU was done with what
// the cut leaves out before it.
std::map<uint64_t, uint64_t> WorkBeforeSteps(const Process& process);
void SetWorkBeforeSteps(Process& process, const std::map<uint64_t, uint64_t>& done_ns);
// Whether --keep-last deleted its beginning, here or before it was written again.
bool IsTail(const Process& process);
// The times that the source's cut keeps, in order.
std::vector<TimeSpan> KeptSpans(Source& source);

}  // namespace warpline
