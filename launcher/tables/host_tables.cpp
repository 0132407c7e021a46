// The tables of processes and of what their threads did.
#include "launcher/analysis/steps.h"
#include "launcher/model/account_text.h"
#include "launcher/model/cuda_errors.h"
#include "launcher/tables/definitions.h"
#include "launcher/tables/table_of.h"

namespace warpline::tables {
namespace {

using enum Type;

class ProcessMaker : public MakerOf<Account> {
 public:
  using MakerOf::MakerOf;
  void Finish(const Account& account) override { Put({&account, 1}); }
};

struct CallRow {
  const Call* call;
  Place place;
};

class CallMaker : public MakerOf<CallRow> {
 public:
  using MakerOf::MakerOf;

  void Add(const Batch& batch) override {
    PutEach(batch.calls, [&](const Call& call, std::vector<CallRow>& rows) {
      if (call.nested) return;
      rows.push_back({&call, reading_.PlaceOf(reading_.attribution().Of(call), call.kernel)});
    });
  }
};

struct RangeRow {
  const Range* range;
  Text kind;
};

class RangeMaker : public MakerOf<RangeRow> {
 public:
  using MakerOf::MakerOf;

  void Add(const Batch& batch) override {
    PutEach(batch.ranges, [&](const Range& range, std::vector<RangeRow>& rows) {
      if (!range.is_nvtx()) return;
      const auto kind = static_cast<size_t>(KindOfLabel(reading_.process(), range));
      rows.push_back({&range, range.kind == RangeKind::kMark ? mark_ : kinds_[kind]});
    });
  }

 private:
  Text mark_ = reading_.TextOf("mark");
  std::array<Text, kLabelKinds.size()> kinds_ = {reading_.TextOf("range"),
                                                 reading_.TextOf("module"), reading_.TextOf("op"),
                                                 reading_.TextOf("step")};
};

class StepMaker : public MakerOf<Step> {
 public:
  using MakerOf::MakerOf;

  void Add(const Batch& batch) override { timer_.Add(batch); }

  void Finish(const Account& /*account*/) override {
    PutEach(timer_.All(), [&](const Step& step, std::vector<Step>& rows) {
      if (step.is_in_cut) rows.push_back(step);
    });
  }

 private:
  StepTimer timer_{reading_.subject().source, reading_.attribution()};
};

}  // namespace

TableSpec ProcessesTable() {
  using Row = const Account&;
  TableOf<Account> table("processes", "Each traced process");
  table.Add({"pid", kInt64, "Its process id"}, [](Row, Reading& in) { return in.process().pid; });
  table.Add({"host", kText, "Where it ran"},
            [](Row, Reading& in) { return in.TextOf(in.process().host); });
  table.Add({"program", kText, "The executable's name"},
            [](Row, Reading& in) { return in.TextOf(in.process().program); });
  table.Add({"command", kText, "Its command line"}, [](Row, Reading& in) {
    return in.TextOf(in.process().property(wlt::property::kCommand));
  });
  table.Add({"gpu", kText, "The product name of its first GPU"}, [](Row, Reading& in) {
    const auto& devices = in.process().devices;
    return devices.empty() ? Text{} : in.TextOf(devices.begin()->second.name);
  });
  table.Add({"mode", kText, "full, light or watch"}, [](Row, Reading& in) {
    const Process& process = in.process();
    return in.TextOf(process.is_sampled() ? process.property(wlt::property::kMode) : "full");
  });
  table.Add({"start_ns", kInt64, "When its record begins"},
            [](Row, Reading& in) { return in.Time(in.process().start_ns); });
  table.Add({"end_ns", kInt64, "When it ends"},
            [](Row, Reading& in) { return in.Time(in.process().end_ns); });
  table.Add({"origin_unix_ns", kInt64, "Time 0 of all tables, in nanoseconds since 1970"},
            [](Row, Reading& in) { return in.subject().origin_ns; });
  table.Add({"ending", kText, "exit, abrupt_exit, signal, exec, running or cut_off"},
            [](Row, Reading& in) { return in.TextOf(EndingKeyword(in.process().ending)); });
  table.Add({"complete", kBool, "It ended cleanly, and nothing is missing"},
            [](Row it, Reading& in) { return IsComplete(in.process(), it); });
  table.Add({"kernels", kInt64, "How many it launched, sampled or not"},
            [](Row it) { return it.kernels; });
  return table.MadeBy<ProcessMaker>();
}

TableSpec CallsTable() {
  using Row = const CallRow&;
  TableOf<CallRow> table("calls", "Each CUDA call, without driver calls inside runtime calls");
  table.Add({"name", kText, "The CUDA function"},
            [](Row it, Reading& in) { return in.NameOf(it.call->function); });
  table.Add({"start_ns", kInt64, "When it began"},
            [](Row it, Reading& in) { return in.Time(it.call->start_ns); });
  table.Add({"end_ns", kInt64, "When it returned, or else when the record ends"},
            [](Row it, Reading& in) { return in.Time(it.call->end_ns); });
  table.Add({"duration_ns", kInt64, "How long it took"},
            [](Row it) { return Between(it.call->start_ns, it.call->end_ns); });
  table.Add({"finished", kBool, "It returned"}, [](Row it) { return !it.call->unfinished; });
  table.Add({"count", kInt64, "1, or more for a run of polls that is one row"},
            [](Row it) { return std::max(it.call->count, 1U); });
  table.Add({"error", kText, "What it returned, if it failed"}, [](Row it, Reading& in) {
    if (!it.call->failed()) return Text{};
    const bool is_runtime = wlt::IsRuntimeCall(in.process().names[it.call->function]);
    return in.TextOf(CudaErrorName(it.call->result, is_runtime));
  });
  table.Add({"stream", kInt32, "The stream, of launches and of waits for one"},
            [](Row it) { return OrNull(it.call->stream); });
  table.Add({"thread", kInt64, "The calling thread"}, [](Row it) { return it.call->thread; });
  table.Add({"correlation", kInt64, "Shared with its GPU work"},
            [](Row it) { return OrNull(it.call->correlation); });
  table.AddPlace();
  TableSpec spec = table.MadeBy<CallMaker>();
  spec.labels_all_calls = true;
  return spec;
}

TableSpec RangesTable() {
  using Row = const RangeRow&;
  TableOf<RangeRow> table("ranges", "Each NVTX range and mark, and each label of --torch");
  table.Add({"name", kText, "Its text", kRangeNames},
            [](Row it, Reading& in) { return in.NameOf(it.range->name); });
  table.Add({"kind", kText, "range or mark for the program's own; module, op or step"},
            [](Row it) { return it.kind; });
  table.Add({"domain", kText, "Its NVTX domain, unless that is the default one"},
            [](Row it, Reading& in) { return in.NameOf(it.range->domain); });
  table.Add({"start_ns", kInt64, "When it was opened"},
            [](Row it, Reading& in) { return in.Time(it.range->start_ns); });
  table.Add({"end_ns", kInt64, "When it was closed, or else when the record ends"},
            [](Row it, Reading& in) { return in.Time(it.range->end_ns); });
  table.Add({"duration_ns", kInt64, "How long it was open on the host"},
            [](Row it) { return Between(it.range->start_ns, it.range->end_ns); });
  table.Add({"finished", kBool, "It was closed"}, [](Row it) { return !it.range->unfinished; });
  table.Add({"thread", kInt64, "The thread that opened it"},
            [](Row it) { return it.range->thread; });
  TableSpec spec = table.MadeBy<RangeMaker>();
  spec.needs = kStepRanges;
  return spec;
}

TableSpec StepsTable() {
  using Row = const Step&;
  TableOf<Step> table("steps", "Each step of each process, as in `summary --by step`");
  table.Add({"step", kInt64, "Its number; NULL for prefill and evaluation"},
            [](Row it, Reading& in) { return in.subject().steps.Of(it).number; });
  table.Add({"step_name", kText, "Its name, unique in its process"},
            [](Row it, Reading& in) { return in.TextOf(in.subject().steps.Of(it).name); });
  table.Add({"start_ns", kInt64, "When it began, or the GPU was done with the step before"},
            [](Row it, Reading& in) { return in.Time(it.span.from_ns); });
  table.Add({"end_ns", kInt64, "When both host and GPU were done with it"},
            [](Row it, Reading& in) { return in.Time(it.span.to_ns); });
  table.Add({"duration_ns", kInt64, "Its wall time, without any evaluation in its midst"},
            [](Row it) { return it.duration_ns(); });
  table.Add({"gpu_ns", kInt64, "The summed time of its GPU work; NULL if only some was timed"},
            [](Row it, Reading& in) {
              const bool is_known = it.is_timed() && !it.is_clipped && !it.is_partly_sampled &&
                                    !in.process().is_watched();
              return is_known ? CellOf(it.gpu_ns) : kNull;
            });
  table.Add({"finished", kBool, "It ended before the record did"},
            [](Row it) { return it.finished; });
  table.Add({"whole", kBool, "It counts in the statistics of steps: finished, and not clipped"},
            [](Row it) { return it.is_whole; });
  TableSpec spec = table.MadeBy<StepMaker>();
  spec.needs = kSteps;
  return spec;
}

}  // namespace warpline::tables
