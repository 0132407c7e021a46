#pragma once

#include <cuda.h>

#include <cstdint>

namespace warpline::preload {

// A source of GPU times. This base class is the one for a process that has none.
class GpuTimer {
 public:
  virtual ~GpuTimer() = default;

  // Work launched between these two is recorded. The gate never calls two of the three at once.
  virtual void Resume() {}
  virtual void Pause() {}
  // The pause has lasted, so it is worth switching things off. False if it is too early for that.
  virtual bool Rest() { return true; }
  // Whether the call with this id was made while resumed.
  virtual bool Admits(uint32_t /*correlation*/) { return true; }

  // Writes the work that has finished, without waiting for any. Returns whether some has not.
  virtual bool Collect() { return false; }
  // Small jobs that cannot wait for the next Collect; the service thread was woken for them.
  virtual void Tend() {}
  // Writes unfinished work as untimed. CUDA is about to shut down and is not called again.
  virtual void Finish() {}
  virtual uint64_t collect_interval_ns() const { return 100'000'000; }

  // The ids that this timer's records use, for the current context and a stream of it.
  virtual uint32_t ContextId(CUcontext context);
  virtual uint32_t StreamId(CUcontext context, CUstream stream);
};

}  // namespace warpline::preload
