#include "launcher/model/excerpt.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "launcher/model/trace.h"
#include "writer/common/values.h"

namespace warpline {
namespace {

constexpr char kExcerptProperty[] = "excerpt";
constexpr char kBeforeStepsProperty[] = "before_steps";
constexpr char kTailProperty[] = "tail";
constexpr std::string_view kByLaunch = "launch";
constexpr std::string_view kWithLaunches = "around";

// Of work that a cut in time keeps, though it was launched before.
std::vector<TimeSpan> EarlierLaunches(Source& source, const Selection& cut) {
  if (cut.rule() == Selection::Rule::kLaunch) return {};
  std::vector<TimeSpan> launches;
  ReadProcess(source, [&](const Batch& batch) {
    for (const Work& work : batch.work) {
      const uint64_t ns = work.launch_ns;
      if (ns == 0 || cut.Touches(ns, ns)) continue;
      if (launches.empty() || launches.back().from_ns != ns) launches.push_back({ns, ns});
    }
  });
  return launches;
}

}  // namespace

std::optional<Selection> MarkExcerpt(Source& source) {
  Process& process = source.process();
  if (process.is_tail) process.properties[kTailProperty] = "yes";
  if (!source.selection) return std::nullopt;
  const Selection& cut = *source.selection;
  std::vector<TimeSpan> launches = EarlierLaunches(source, cut);
  std::vector<TimeSpan> spans = cut.spans();
  if (spans.size() > kMostSpansInFact) spans = {{spans.front().from_ns, spans.back().to_ns}};
  std::string& text = process.properties[kExcerptProperty];
  text = cut.rule() == Selection::Rule::kLaunch ? kByLaunch : "overlap";
  if (!launches.empty()) text = kWithLaunches;
  for (const TimeSpan& span : spans) text += fmt::format(" {} {}", span.from_ns, span.to_ns);
  if (launches.empty()) return cut;
  launches.insert(launches.end(), spans.begin(), spans.end());
  return Selection(std::move(launches), Selection::Rule::kOverlap);
}

std::optional<Selection> ExcerptOf(const Process& process) {
  const std::vector<std::string> words = wlt::Split(process.property(kExcerptProperty), " ");
  if (words.empty()) return std::nullopt;
  std::vector<TimeSpan> spans;
  for (size_t i = 1; i + 1 < words.size(); i += 2) {
    const TimeSpan span = {wlt::ParseCount(words[i]).value_or(0),
                           wlt::ParseCount(words[i + 1]).value_or(UINT64_MAX)};
    if (span.from_ns <= span.to_ns) spans.push_back(span);
  }
  Selection cut(std::move(spans),
                words[0] == kByLaunch ? Selection::Rule::kLaunch : Selection::Rule::kOverlap);
  cut.is_applied = words[0] != kWithLaunches;
  return cut;
}

std::map<uint64_t, uint64_t> WorkBeforeSteps(const Process& process) {
  const std::vector<std::string> words = wlt::Split(process.property(kBeforeStepsProperty), " ");
  std::map<uint64_t, uint64_t> done_ns;
  for (size_t i = 0; i + 1 < words.size(); i += 2)
    done_ns[wlt::ParseCount(words[i]).value_or(0)] = wlt::ParseCount(words[i + 1]).value_or(0);
  return done_ns;
}

void SetWorkBeforeSteps(Process& process, const std::map<uint64_t, uint64_t>& done_ns) {
  std::vector<uint64_t> numbers;
  for (const auto& [start_ns, end_ns] : done_ns) {
    if (numbers.size() < 2 * kMostSpansInFact) numbers.insert(numbers.end(), {start_ns, end_ns});
  }
  process.properties[kBeforeStepsProperty] = fmt::format("{}", fmt::join(numbers, " "));
}

bool IsTail(const Process& process) {
  return process.is_tail || !process.property(kTailProperty).empty();
}

std::vector<TimeSpan> KeptSpans(Source& source) {
  return source.selection ? source.selection->spans() : std::vector{TimeSpan{}};
}

}  // namespace warpline
