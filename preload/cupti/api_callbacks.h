// CUPTI's callbacks around CUDA calls. They give what hooks cannot see: a static runtime's own
// function names, and the correlation ids that link calls to GPU work.
#pragma once

#include <array>
#include <atomic>
#include <mutex>

#include "preload/cupti/hub.h"
#include "preload/function.h"

namespace warpline::preload {

class Session;
struct ThreadState;

struct CallbackSlot {
  Function function;
  wlt::CallKind kind = wlt::CallKind::kOther;
  bool useful = false;   // The settings call for it.
  bool enabled = false;  // In the hub.
  // Found to cost more than it gives: a frequent getter, or a launch that needs no callback.
  std::atomic<bool> retired = false;
  std::atomic<uint32_t> calls = 0;
  // A callback is switched off only with no frame of its own open, or that would never close.
  std::atomic<uint32_t> open_frames = 0;
};

class ApiCallbacks {
 public:
  ApiCallbacks(Session& session, Hub& hub);

  void OnCall(CUpti_CallbackDomain domain, CUpti_CallbackId id, const CUpti_CallbackData& data);

  void SetActive(bool active);
  void Retire(CallbackSlot& slot);
  void ReinstateLaunches();
  // Switches off what has been retired or is no longer active, where that is safe by now.
  void Tend();

 private:
  template <typename Visit>
  void ForEachSlot(Visit&& visit);
  bool IsWanted(const CallbackSlot& slot) const { return slot.useful && active_ && !slot.retired; }
  void Apply();
  void Enter(ThreadState& thread, CallbackSlot& slot, const CUpti_CallbackData& data);
  void Exit(ThreadState& thread, CallbackSlot& slot, const CUpti_CallbackData& data);
  void DescribeUnhookedLaunch(ThreadState& thread, const CallbackSlot& slot,
                              const CUpti_CallbackData& data);

  Session& session_;
  Hub& hub_;
  std::atomic<bool> active_ = false;
  std::atomic<bool> untidy_ = false;
  std::mutex mutex_;
  std::array<std::array<CallbackSlot, kCallbackIds>, 2> slots_;
};

}  // namespace warpline::preload
