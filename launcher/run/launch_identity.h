// Which job a launcher belongs to.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace warpline {

struct LaunchIdentity {
  std::string launcher;  // Of this launcher alone.
  std::string job;       // Equal for all launchers of the job.
  std::string name_tag;  // For the default trace name: the job id or the time.
  std::optional<uint32_t> rank;
  bool shared = false;  // Other launchers record into the same folder.
  // The next run will have the same `job`, as when torchrun is started by hand on several hosts.
  bool job_repeats = false;
  bool nested = false;  // Started by a program that is itself being traced.

  bool speaks() const { return !shared || rank.value_or(0) == 0; }
};

LaunchIdentity IdentifyLaunch(const std::vector<std::string>& program);

}  // namespace warpline
