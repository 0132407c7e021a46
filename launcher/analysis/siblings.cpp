#include "launcher/analysis/siblings.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <string_view>

#include "launcher/analysis/module_path.h"
#include "launcher/util/number_list.h"

namespace warpline {
namespace {

constexpr size_t kFewestSiblings = 3;
constexpr double kOddRatio = 1.5;
// So many of the others must lie this near the median, or there is no rule to be an exception to.
constexpr double kAgreeingShare = 0.75;
constexpr double kAgreeingRatio = 1.15;
// The least excess: in all, as a share of one sibling, and as a share of all kernels.
constexpr double kLeastNs = 100'000;
constexpr double kLeastOfSibling = 0.05;
constexpr double kLeastOfAll = 0.0025;
// A module further in is named if it has this much of the excess.
constexpr double kMostOfExcess = 0.8;
// One kernel among so many that took so much longer than any other was held up.
constexpr uint64_t kFewestToTellStall = 8;
constexpr uint64_t kStallRatio = 10;
// No model's path is longer, and the work grows with the square of its parts.
constexpr size_t kMostPathParts = 32;

// By path from the sibling: "" or ".mlp.up_proj".
using Sibling = std::map<std::string_view, const ModuleKernels*>;
// Siblings are alike if the same modules in them launch kernels. Where there are none below, as in
// a Sequential of plain layers, they must run the same operators.
using Build = std::pair<std::vector<std::string_view>, std::set<Label>>;
using Family = std::map<uint32_t, Sibling>;  // By number.
using Row = std::vector<double>;             // A figure for each of a family.

enum class Part : uint8_t { kFirstHalf, kSecondHalf, kWhole };

KernelSum WithoutStall(KernelSum sum) {
  if (sum.count >= kFewestToTellStall && sum.longest_ns > kStallRatio * sum.next_longest_ns)
    sum.ns -= sum.longest_ns - sum.next_longest_ns;
  return sum;
}

KernelSum SumOf(const ModuleKernels& kernels, Part part) {
  if (part != Part::kWhole) return WithoutStall(kernels.halves[static_cast<size_t>(part)]);
  KernelSum sum = kernels.halves[0];
  return sum += kernels.halves[1];
}

double MedianOf(Row row) {
  const auto middle = row.begin() + static_cast<ptrdiff_t>((row.size() - 1) / 2);
  std::ranges::nth_element(row, middle);
  return *middle;
}

// One path's time, with all below it, in siblings that ran equally often.
struct Costs {
  Row ns;
  double usual_ns = 0;

  double excess_ns(size_t sibling) const { return ns[sibling] - usual_ns; }
  bool IsHigh(size_t sibling) const { return usual_ns > 0 && ns[sibling] >= kOddRatio * usual_ns; }
  bool IsHighest(size_t sibling) const {
    return IsHigh(sibling) && ns[sibling] == std::ranges::max(ns);
  }

  // None if the siblings differ at large, or if a kind of layer recurs among them.
  std::vector<size_t> Exceptions() const {
    std::vector<size_t> high;
    double agreeing = 0;
    for (size_t i = 0; i < ns.size(); ++i) {
      if (IsHigh(i)) high.push_back(i);
      if (ns[i] <= kAgreeingRatio * usual_ns && kAgreeingRatio * ns[i] >= usual_ns) ++agreeing;
    }
    const bool is_rule = agreeing >= kAgreeingShare * static_cast<double>(ns.size() - 1);
    if (!is_rule || high.size() > std::max<size_t>(2, ns.size() / 16)) high.clear();
    return high;
  }
};

// A family's times in one part of the run.
struct FamilyTimes {
  Row runs;  // How often each ran, as a multiple of the usual. 0 if it hardly did.
  std::map<std::string_view, Costs> by_path;

  FamilyTimes(const Family& family, Part part) {
    CountRuns(family, part);
    size_t index = 0;
    for (const auto& [number, sibling] : family) {
      for (const auto& [path, kernels] : sibling) {
        const auto ns = static_cast<double>(SumOf(*kernels, part).ns);
        Add(path, index, runs[index] > 0 ? ns / runs[index] : 0);
      }
      ++index;
    }
    for (auto& [path, costs] : by_path) costs.usual_ns = MedianOf(costs.ns);
  }

  // True too if this part of the run cannot tell.
  bool Confirms(std::string_view path, size_t sibling) const {
    const Costs& costs = by_path.at(path);
    return runs[sibling] == 0 || costs.usual_ns == 0 || costs.IsHigh(sibling);
  }

 private:
  // A window begins and ends in mid-pass, and replays have no calls to count. But most modules of
  // a sibling launch as many kernels in each pass as their peers do.
  void CountRuns(const Family& family, Part part) {
    std::vector<Row> ratios(family.size());
    for (const auto& [path, unused] : family.begin()->second) {
      Row counts;
      for (const auto& [number, sibling] : family) {
        counts.push_back(static_cast<double>(SumOf(*sibling.at(path), part).count));
      }
      const double usual = MedianOf(counts);
      for (size_t i = 0; usual > 0 && i < counts.size(); ++i)
        ratios[i].push_back(counts[i] / usual);
    }
    for (Row& row : ratios) runs.push_back(row.empty() ? 0 : MedianOf(std::move(row)));
  }

  void Add(std::string_view path, size_t sibling, double ns) {
    for (;; path = path.substr(0, path.rfind('.'))) {
      Row& row = by_path[path].ns;
      row.resize(runs.size());
      row[sibling] += ns;
      if (path.empty()) return;
    }
  }
};

class FamilyJudge {
 public:
  // `before` is the path up to the siblings' numbers.
  FamilyJudge(std::string_view before, const Family& family, uint64_t all_ns)
      : before_(before), family_(family), all_ns_(all_ns), whole_(family, Part::kWhole) {
    for (const auto& [number, sibling] : family) numbers_.push_back(number);
  }

  // By number.
  std::map<uint32_t, OddSibling> Exceptions() const {
    // Autotuning and stalls fall on one layer, but not all through the run.
    const FamilyTimes early(family_, Part::kFirstHalf);
    const FamilyTimes late(family_, Part::kSecondHalf);
    const auto lasts = [&](std::string_view path, size_t sibling) {
      return early.Confirms(path, sibling) && late.Confirms(path, sibling);
    };
    std::map<size_t, std::set<std::string_view>> odd_paths;
    for (const auto& [path, costs] : whole_.by_path) {
      for (const size_t sibling : costs.Exceptions()) {
        if (!Matters(costs, sibling) || !lasts(path, sibling)) continue;
        odd_paths[sibling].insert(path);
        // On a shared GPU the peers may agree on only one part of what differs.
        for (std::string_view outer = path; !outer.empty();) {
          outer = outer.substr(0, outer.rfind('.'));
          if (whole_.by_path.at(outer).IsHighest(sibling) && lasts(outer, sibling))
            odd_paths[sibling].insert(outer);
        }
      }
    }
    std::map<uint32_t, OddSibling> found;
    for (const auto& [sibling, paths] : odd_paths) {
      found[numbers_[sibling]] = Describe(sibling, Innermost(sibling, paths));
    }
    return found;
  }

 private:
  bool Matters(const Costs& costs, size_t sibling) const {
    const double ns = costs.excess_ns(sibling);
    return ns >= kLeastOfSibling * whole_.by_path.at("").usual_ns &&
           ns * whole_.runs[sibling] >=
               std::max(kLeastNs, kLeastOfAll * static_cast<double>(all_ns_));
  }

  std::string_view Innermost(size_t sibling, const std::set<std::string_view>& paths) const {
    const auto excess = [&](std::string_view path) {
      return whole_.by_path.at(path).excess_ns(sibling);
    };
    const std::string_view worst = std::ranges::max(paths, {}, excess);
    return std::ranges::max(paths, {}, [&](std::string_view path) {
      const bool has_most =
          IsWithinPath(path, worst) && excess(path) >= kMostOfExcess * excess(worst);
      return std::pair(has_most, path.size());
    });
  }

  OddSibling Describe(size_t sibling, std::string_view path) const {
    const uint32_t number = numbers_[sibling];
    const auto name = [&](std::string_view it) {
      return fmt::format("{}{}{}", before_, number, it);
    };
    const auto as_run = [&](double ns) -> uint64_t {
      return std::max(1LL, std::llround(ns * whole_.runs[sibling]));
    };
    std::set<uint32_t> others(numbers_.begin(), numbers_.end());
    others.erase(number);
    const Costs& costs = whole_.by_path.at(path);
    OddSibling odd = {.module = name(path),
                      .peers = fmt::format("{}[{}]{}", before_, FormatNumberList(others), path),
                      .ns = as_run(costs.ns[sibling]),
                      .usual_ns = as_run(costs.usual_ns),
                      .all_ns = all_ns_};
    for (const auto& [inner, its] : whole_.by_path) {
      if (inner.empty() || inner.substr(0, inner.rfind('.')) != path) continue;
      if (!its.IsHigh(sibling)) continue;
      odd.parts.emplace_back(name(inner),
                             std::min(as_run(its.excess_ns(sibling)), odd.excess_ns()));
    }
    std::ranges::stable_sort(odd.parts, std::greater(), [](const auto& it) { return it.second; });
    odd.example = {0, 0};
    for (const auto& [inner, kernels] : family_.at(number)) {
      const TimeSpan last = kernels->last;
      const bool is_longer = last.to_ns - last.from_ns >= odd.example.to_ns - odd.example.from_ns;
      if (IsWithinPath(inner, path) && is_longer) odd.example = last;
    }
    return odd;
  }

  std::string_view before_;
  const Family& family_;
  uint64_t all_ns_;
  FamilyTimes whole_;
  std::vector<uint32_t> numbers_;
};

// By the path up to the number. A module is in one for each number in its path.
std::map<std::string_view, Family> ListsOf(const std::map<std::string, ModuleKernels>& modules) {
  std::map<std::string_view, Family> lists;
  for (const auto& [path, kernels] : modules) {
    if (static_cast<size_t>(std::ranges::count(path, '.')) >= kMostPathParts) continue;
    for (auto split = SplitAtNumber(path); split;
         split = SplitAtNumber(path, path.size() - split->after.size())) {
      lists[split->before][split->number][split->after] = &kernels;
    }
  }
  return lists;
}

Build BuildOf(const Sibling& sibling) {
  Build build;
  for (const auto& [path, kernels] : sibling) build.first.push_back(path);
  if (sibling.size() == 1) build.second = sibling.begin()->second->operators;
  return build;
}

std::vector<OddSibling> WorstApart(std::vector<OddSibling> all) {
  std::ranges::stable_sort(all, std::greater(), &OddSibling::excess_ns);
  std::vector<OddSibling> kept;
  for (OddSibling& odd : all) {
    const bool is_told = std::ranges::any_of(kept, [&](const OddSibling& other) {
      return IsWithinPath(odd.module, other.module) || IsWithinPath(other.module, odd.module);
    });
    if (!is_told && kept.size() < kMostOddSiblings) kept.push_back(std::move(odd));
  }
  return kept;
}

}  // namespace

std::vector<OddSibling> FindOddSiblings(const std::map<std::string, ModuleKernels>& modules,
                                        uint64_t all_ns) {
  const std::map<std::string_view, Family> lists = ListsOf(modules);
  std::map<Build, std::map<std::string_view, Family>> families;
  for (const auto& [before, list] : lists) {
    for (const auto& [number, sibling] : list) families[BuildOf(sibling)][before][number] = sibling;
  }
  std::vector<OddSibling> found;
  for (const auto& [build, stages] : families) {
    const bool is_plain = build.first.size() == 1;
    for (const auto& [before, family] : stages) {
      if (family.size() < kFewestSiblings) continue;
      const Family& list = lists.at(before);
      for (auto& [number, odd] : FamilyJudge(before, family, all_ns).Exceptions()) {
        // Sizes change by design where a stage begins, and at both ends of a stack of plain layers.
        const bool begins_stage = stages.size() > 1 && number == list.begin()->first;
        const bool is_end = number == family.begin()->first || number == family.rbegin()->first;
        const bool is_mixed = family.size() < list.size();
        if (!begins_stage && !(is_plain && is_mixed && is_end)) found.push_back(std::move(odd));
      }
    }
  }
  return WorstApart(std::move(found));
}

}  // namespace warpline
