// The little of PyTorch's RecordFunction interface that we use, declared here so that one binary
// serves every release and no build needs PyTorch. Unlike its profiler, these callbacks are not
// exclusive and format no strings.
#pragma once

#include <array>
#include <cstdint>

namespace warpline::pytorch {

struct Record;  // at::RecordFunction.

// An empty std::unique_ptr. The destructor makes it travel in memory, as the real one does.
struct NoContext {
  void* pointer = nullptr;
  ~NoContext() {}  // NOLINT(modernize-use-equals-default)
};

enum Scope : uint8_t { kOperator, kBackwardNode };

// at::RecordFunctionCallback. It ends in a flag for each scope and for each optional feature, and
// releases differ only in how many there are.
struct Callback {
  NoContext (*start)(const Record*);
  void (*end)(const Record*, void* context);
  double sampling_probability = 1;
  std::array<bool, 104> flags{};
};

}  // namespace warpline::pytorch
