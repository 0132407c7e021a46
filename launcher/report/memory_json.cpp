#include <cmath>
#include <nlohmann/json.hpp>

#include "launcher/model/labels.h"
#include "launcher/model/memory_text.h"
#include "launcher/model/out_of_memory.h"
#include "launcher/report/line_json.h"
#include "launcher/report/memory_report.h"

namespace warpline {
namespace {

using Json = nlohmann::ordered_json;

Json HolderJson(const MemoryHolder& holder) {
  Json json = {{"library", TextOrNull(holder.library)},
               {"module", TextOrNull(holder.module)},
               {"op", TextOrNull(holder.op)}};
  json.update(LineJson(holder.line));
  json.erase("first_launch");
  return json;
}

Json DeviceOrNull(uint32_t device) { return device == kHostMemory ? Json() : Json(device); }

class MemoryToJson {
 public:
  MemoryToJson(const Process& process, uint64_t origin_ns)
      : process_(process), origin_ns_(origin_ns) {}

  Json Identity() const {
    return {{"pid", process_.pid},
            {"host", ValidUtf8(process_.host)},
            {"rank", process_.rank ? Json(*process_.rank) : Json()},
            {"program", ValidUtf8(process_.program)}};
  }

  Json Of(const FailedAllocation& request) const {
    const auto if_known = [&](uint64_t bytes) {
      return request.device_total_bytes == 0 ? Json() : Json(bytes);
    };
    Json json = {{"bytes", request.bytes},
                 {"time_ns", Time(request.start_ns)},
                 {"device", DeviceOrNull(DeviceOfMemory(request))},
                 {"device_free_bytes", if_known(request.device_free_bytes)},
                 {"device_total_bytes", if_known(request.device_total_bytes)}};
    json.update(HolderJson(AskerOf(process_, request)));
    return json;
  }

  Json Of(const OutOfMemory& failure) const {
    Json json = Identity();
    json.update(Of(failure.request));
    json["call"] = TextOrNull(failure.call);
    if (!failure.call.empty()) json["bytes"] = json["device"] = nullptr;
    json["held"] = Of(failure.moment);
    json["growth"] = List(failure.growth);
    json["advice"] = OutOfMemoryAdvice(failure);
    return json;
  }

  Json Of(const DeviceMemory& memory) const {
    const bool knows_tensors = memory.peak.knows_tensors;
    Json steps = Json::array();
    for (const StepMemory& step : memory.steps) {
      steps.push_back({{"name", ValidUtf8(process_.names[step.name])},
                       {"end_ns", Time(step.end_ns)},
                       {"tensor_bytes", knows_tensors ? Json(step.tensor_bytes) : Json()},
                       {"held_bytes", step.held_bytes}});
    }
    const bool is_host = memory.device == kHostMemory;
    return {{"device", DeviceOrNull(memory.device)},
            {"name", is_host ? Json() : TextOrNull(DeviceName(process_, memory.device))},
            {"most_held_bytes", memory.most_held_bytes},
            {"most_tensor_bytes", knows_tensors ? Json(memory.most_tensor_bytes) : Json()},
            {"peak", Of(memory.peak)},
            {"at", memory.chosen ? Of(*memory.chosen) : Json()},
            {"growth", List(memory.growth)},
            {"never_freed", List(memory.never_freed)},
            {"steps", std::move(steps)}};
  }

 private:
  uint64_t Time(uint64_t time_ns) const { return time_ns - std::min(time_ns, origin_ns_); }

  template <typename Item>
  Json List(const std::vector<Item>& items) const {
    Json list = Json::array();
    for (const Item& item : items) list.push_back(Of(item));
    return list;
  }

  static Json Of(const Holding& holding) {
    Json json = {{"part", PartKeyword(holding.holder.kind)},
                 {"bytes", holding.amount.bytes},
                 {"count", holding.amount.count},
                 {"others", holding.others},
                 {"managed", holding.holder.is_managed}};
    json.update(HolderJson(holding.holder));
    return json;
  }

  Json Of(const MemoryMoment& moment) const {
    Json parts;
    for (const char* key : {"tensors", "cached", "allocator"}) parts[key] = nullptr;
    Json holders = Json::array();
    for (const MemoryPart& part : PartsOf(moment)) {
      if (!part.is_restated) parts[std::string(part.keyword)] = part.bytes;
      for (const Holding* holding : part.holdings) holders.push_back(Of(*holding));
    }
    if (!moment.beyond_bytes) parts["beyond"] = nullptr;
    return {{"time_ns", Time(moment.time_ns)},
            {"step", TextOrNull(moment.step)},
            {"in_use_bytes", moment.split().in_use()},
            {"held_bytes", moment.split().held()},
            {"parts", std::move(parts)},
            {"holders", std::move(holders)}};
  }

  Json Of(const MemoryGrowth& growth) const {
    const Json rate = std::round(growth.rate * 1000) / 1000;
    Json json = {{"text", ValidUtf8(DescribeGrowth(growth))},
                 {"part", PartKeyword(growth.holder.kind)},
                 {"bytes_per_step", growth.is_per_step ? rate : Json()},
                 {"bytes_per_second", growth.is_per_step ? Json() : rate},
                 {"grown_bytes", growth.grown_bytes},
                 {"most_bytes", growth.most_bytes},
                 {"from_ns", Time(growth.span.from_ns)},
                 {"to_ns", Time(growth.span.to_ns)}};
    json.update(HolderJson(growth.holder));
    return json;
  }

  const Process& process_;
  uint64_t origin_ns_;
};

}  // namespace

void PrependOutOfMemoryJson(const Trace& trace, const std::vector<Account>& accounts, Json& json) {
  Json failures = Json::array();
  for (size_t i = 0; i < accounts.size(); ++i) {
    Source& source = *trace.sources[i];
    if (const OutOfMemory* failure = ExplainOutOfMemory(source, accounts[i])) {
      failures.push_back(MemoryToJson(source.process(), trace.origin_ns).Of(*failure));
    }
  }
  Json whole = {{"out_of_memory", std::move(failures)}};
  for (const auto& item : json.items()) whole[item.key()] = std::move(item.value());
  json = std::move(whole);
}

Json PeaksJson(const MemoryPeaks& peaks) {
  const auto or_null = [](std::optional<uint64_t> bytes) { return bytes ? Json(*bytes) : Json(); };
  return {{"before_held_bytes", or_null(peaks.before.held_bytes)},
          {"after_held_bytes", or_null(peaks.after.held_bytes)},
          {"before_tensor_bytes", or_null(peaks.before.tensor_bytes)},
          {"after_tensor_bytes", or_null(peaks.after.tensor_bytes)}};
}

std::string MemoryJson(const MemoryReport& report, const Trace& trace) {
  Json processes = Json::array();
  for (size_t i = 0; i < report.uses.size(); ++i) {
    const MemoryToJson to_json(trace.sources[i]->process(), trace.origin_ns);
    const auto& failures = report.accounts[i].memory_failures;
    Json process = to_json.Identity();
    process["refused"] = failures ? failures->count : 0;
    process["last_refused"] =
        failures && failures->count != 0 ? to_json.Of(failures->last) : Json();
    process["devices"] = Json::array();
    process["pinned"] = nullptr;
    for (const DeviceMemory& memory : report.uses[i].devices) {
      if (memory.device == kHostMemory) {
        process["pinned"] = to_json.Of(memory);
      } else {
        process["devices"].push_back(to_json.Of(memory));
      }
    }
    processes.push_back(std::move(process));
  }
  Json root = {{"notes", MemoryNotes(report, trace)}};
  root["processes"] = std::move(processes);
  PrependOutOfMemoryJson(trace, report.accounts, root);
  return root.dump(2, ' ', true) + "\n";
}

}  // namespace warpline
