// Names NCCL's communicators so that all ranks agree without talking: a name comes from the unique
// id that the ranks were given, or from the parent's name and the way it was split.
#pragma once

#include <cstdint>
#include <mutex>
#include <optional>
#include <span>
#include <unordered_map>

namespace warpline::preload {

struct NcclUniqueId {
  char bytes[128];
};

struct Membership {
  uint64_t name = 0;
  int rank = 0;
  int size = 0;  // 0 until NCCL has been asked.
  uint64_t collectives = 0;
  uint64_t splits = 0;
  uint64_t shrinks = 0;
};

class Communicators {
 public:
  static Communicators& Get();

  static uint64_t NameOf(const NcclUniqueId& id);
  // For a communicator that lies wholly in this process.
  static uint64_t FreshName();
  // Each counts one such call on `parent`, and gives nothing if that is unknown.
  std::optional<uint64_t> NameOfSplit(void* parent, int color);
  std::optional<uint64_t> NameOfShrink(void* parent, std::span<const int> excluded_ranks);

  // NCCL writes the new handle to `slot` at once, when a group ends, or later on its own thread.
  void Expect(void* const* slot, const Membership& membership);
  void AdoptFinished();
  void Forget(void* handle);

  // The membership as it was before this operation.
  std::optional<Membership> Enter(void* handle, bool is_collective);
  void SetPlace(void* handle, int rank, int size);

 private:
  Membership* Find(void* handle);
  void AdoptFinishedLocked();

  std::mutex mutex_;
  std::unordered_map<void*, Membership> known_;
  std::unordered_map<void* const*, Membership> expected_;
};

}  // namespace warpline::preload
