#include "launcher/tables/reading.h"

#include <algorithm>

#include "launcher/model/estimator.h"
#include "launcher/util/text.h"

namespace warpline::tables {
namespace {

template <typename Value, typename Make>
const Value& Cached(std::vector<std::optional<Value>>& cache, size_t id, const Make& make) {
  if (id >= cache.size()) [[unlikely]]
    cache.resize(id + 1);
  std::optional<Value>& slot = cache[id];
  return slot ? *slot : slot.emplace(make());
}

}  // namespace

std::vector<int64_t> RanksOf(const Trace& trace) {
  const bool is_parallel = std::ranges::any_of(
      trace.sources, [](const auto& source) { return source->process().rank.has_value(); });
  std::vector<int64_t> ranks;
  for (const auto& source : trace.sources) {
    const std::optional<uint32_t> rank = source->process().rank;
    ranks.push_back(rank ? int64_t{*rank} : is_parallel ? -1 : 0);
  }
  return ranks;
}

Reading::Reading(const Subject& subject, uint8_t needs, bool labels_all_calls)
    : subject_(subject),
      needs_(needs),
      learns_steps_((needs & kSteps) != 0 && !labels_all_calls),
      attribution_(process(), {.stacks = (needs & kLines) != 0, .all_calls = labels_all_calls}) {}

Account Reading::Run(const std::vector<std::unique_ptr<RowMaker>>& makers) {
  if ((needs_ & kRangeNames) != 0) subject_.source.process().names.KeepAll();
  if ((needs_ & kWeights) != 0) weights_ = CorrectedWeights(subject_.source);
  const auto learn_steps = [&] {
    if (learns_steps_) subject_.steps.Learn(process(), attribution_.steps());
  };
  const auto add = [&](const Batch& batch) {
    learn_steps();
    weights_.Add(batch);
    first_launches_.Add(batch);
    for (const auto& maker : makers) maker->Add(batch);
  };
  const bool attributes = (needs_ & (kSteps | kLabels | kLines)) != 0;
  Account account = ReadProcess(subject_.source, add,
                                {.attribution = attributes ? &attribution_ : nullptr,
                                 .draws_steps = (needs_ & kStepRanges) != 0});
  learn_steps();
  for (const auto& maker : makers) {
    maker->Finish(account);
    maker->Flush();
  }
  return account;
}

Text Reading::TextOf(std::string_view raw) { return Text{texts_.Intern(ValidUtf8(raw))}; }

Text Reading::NameOf(NameId name) {
  const auto make = [&] { return TextOf(process().names[name]); };
  return Names::IsPassing(name) ? make() : Cached(names_, name, make);
}

Text Reading::FullName(NameId kernel) {
  return Cached(full_names_, kernel, [&] { return TextOf(Demangle(process().names[kernel])); });
}

Text Reading::ShortName(NameId kernel) {
  return Cached(short_names_, kernel,
                [&] { return TextOf(ShortKernelName(process().names[kernel])); });
}

Line Reading::LineOf(NameId stack) {
  if (stack == 0 || (needs_ & kLines) == 0) return {};
  return Cached(lines_, stack, [&] {
    const SourceLine line = UserLine(process(), ResolveStack(process(), stack));
    // Native code without debug information has only a place such as "app+0x1a2b".
    return Line{TextOf(line.file.empty() ? line.place : line.file), TextOf(line.function),
                line.line};
  });
}

Text Reading::RangeName(Label label) {
  if (label.domain == 0) return NameOf(label.name);
  if (label != last_range_.first) {
    last_range_ = {label, TextOf(LabelName(process(), label, LabelKind::kRange))};
  }
  return last_range_.second;
}

const Reading::StepLabel& Reading::StepOf(uint32_t step) {
  return Cached(steps_, step, [&]() -> StepLabel {
    if (step == 0) return {};
    const auto& [number, name] = subject_.steps.Of(attribution_.steps()[step - 1]);
    return {number, TextOf(name)};
  });
}

Place Reading::PlaceOf(const Origin& origin, NameId kernel) {
  Place place;
  if ((needs_ & kSteps) != 0) {
    const StepLabel& step = StepOf(origin.step);
    place = {step.number, step.name};
  }
  if ((needs_ & kLabels) != 0) {
    if (const auto& label = origin.label(LabelKind::kRange)) place.range = RangeName(*label);
    if (const auto& label = origin.label(LabelKind::kModule)) place.module = NameOf(label->name);
    if (const auto& label = origin.label(LabelKind::kOp)) place.op = NameOf(label->name);
  }
  if ((needs_ & kLines) != 0) {
    place.line = LineOf(origin.stack != 0 ? origin.stack : first_launches_.StackOf(kernel));
    place.line.is_first_launch = origin.stack == 0;
  }
  return place;
}

}  // namespace warpline::tables
