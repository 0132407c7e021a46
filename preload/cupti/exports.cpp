// The CUPTI functions through which a profiler inside the program would displace us. They go to
// the hub's guest, or straight on to CUPTI where there is no hub.
#include "preload/cupti/exports.h"

#include <dlfcn.h>

#include <atomic>

#include "preload/cupti/hub.h"
#include "preload/guard.h"
#include "preload/loader.h"

namespace warpline::preload {
namespace {

// X(name after "cupti", parameters, arguments, what the hub's guest does)
// clang-format off
#define WARPLINE_CUPTI_EXPORTS(X)                                                                  \
  X(Subscribe, (CUpti_SubscriberHandle* s, CUpti_CallbackFunc f, void* d), (s, f, d),              \
    guest.Subscribe(s, f, d))                                                                      \
  X(Subscribe_v2, (CUpti_SubscriberHandle* s, CUpti_CallbackFunc f, void* d, void* p),             \
    (s, f, d, p), guest.Subscribe(s, f, d))                                                        \
  X(Unsubscribe, (CUpti_SubscriberHandle s), (s), guest.Unsubscribe())                             \
  X(EnableCallback, (uint32_t on, CUpti_SubscriberHandle s, CUpti_CallbackDomain d, uint32_t id),  \
    (on, s, d, id), guest.EnableCallback(on != 0, d, id))                                          \
  X(EnableDomain, (uint32_t on, CUpti_SubscriberHandle s, CUpti_CallbackDomain d), (on, s, d),     \
    guest.EnableDomain(on != 0, d))                                                                \
  X(EnableAllDomains, (uint32_t on, CUpti_SubscriberHandle s), (on, s),                            \
    guest.EnableAllDomains(on != 0))                                                               \
  X(Finalize, (), (), guest.Finalize())                                                            \
  X(GetTimestamp, (uint64_t* t), (t), guest.GetTimestamp(t))                                       \
  X(ActivityRegisterCallbacks,                                                                     \
    (CUpti_BuffersCallbackRequestFunc r, CUpti_BuffersCallbackCompleteFunc c), (r, c),             \
    guest.RegisterCallbacks(r, c))                                                                 \
  X(ActivityRegisterTimestampCallback, (CUpti_TimestampCallbackFunc f), (f),                       \
    guest.RegisterTimestampCallback(f))                                                            \
  X(ActivitySetAttribute, (CUpti_ActivityAttribute a, size_t* n, void* v), (a, n, v),              \
    guest.SetAttribute(a, n, v))                                                                   \
  X(ActivityEnable, (CUpti_ActivityKind k), (k), guest.EnableKind(true, k))                        \
  X(ActivityDisable, (CUpti_ActivityKind k), (k), guest.EnableKind(false, k))                      \
  X(ActivityEnableContext, (CUcontext c, CUpti_ActivityKind k), (c, k), guest.EnableKind(true, k)) \
  X(ActivityDisableContext, (CUcontext c, CUpti_ActivityKind k), (c, k),                           \
    guest.EnableKind(false, k))                                                                    \
  X(ActivityFlushAll, (uint32_t flags), (flags), guest.Flush())                                    \
  X(ActivityFlush, (CUcontext c, uint32_t s, uint32_t flags), (c, s, flags), guest.Flush())        \
  X(ActivityGetNumDroppedRecords, (CUcontext c, uint32_t s, size_t* n), (c, s, n),                 \
    guest.GetNumDroppedRecords(n))

// These need only reach the hub's copy of CUPTI, which may not be the one that the program links.
#define WARPLINE_CUPTI_RELAYS(X)                                                                   \
  X(ActivityGetNextRecord, (uint8_t* b, size_t n, CUpti_Activity** r), (b, n, r))                  \
  X(ActivityEnableRuntimeApi, (CUpti_CallbackId id, uint8_t on), (id, on))                         \
  X(ActivityEnableDriverApi, (CUpti_CallbackId id, uint8_t on), (id, on))                          \
  X(ActivityPushExternalCorrelationId, (CUpti_ExternalCorrelationKind k, uint64_t id), (k, id))    \
  X(ActivityPopExternalCorrelationId, (CUpti_ExternalCorrelationKind k, uint64_t* id), (k, id))
// clang-format on

// The function as the program would have found it without us.
void* FindNext(const char* name) {
  void* next = RealDlsym(RTLD_NEXT, name);
  if (next == nullptr) {
    if (void* library = OpenLoaded("libcupti")) next = RealDlsym(library, name);
  }
  dlerror();
  return next;
}

Hub* HubFor(void* real) {
  Hub* hub = Hub::Current();
  if (hub == nullptr && real != nullptr) Guarded([&] { hub = Hub::ForGuest(ObjectOf(real)); });
  return hub;
}

template <typename Pointer, typename Find>
Pointer Cached(std::atomic<void*>& cache, Find&& find) {
  if (cache.load(std::memory_order_relaxed) == nullptr) Guarded([&] { cache = find(); });
  return reinterpret_cast<Pointer>(cache.load(std::memory_order_relaxed));
}

}  // namespace

// The wrappers have names of their own in C++, since cupti.h declares the real ones.
#define WARPLINE_DECLARE(name, parameters) \
  WARPLINE_EXPORT CUptiResult Wrap##name parameters __asm__("cupti" #name)

#define WARPLINE_DEFINE_EXPORT(name, parameters, arguments, action)                                \
  WARPLINE_DECLARE(name, parameters);                                                              \
  CUptiResult Wrap##name parameters {                                                              \
    static constinit std::atomic<void*> next = nullptr;                                            \
    const auto real = Cached<decltype(&Wrap##name)>(next, [] { return FindNext("cupti" #name); }); \
    Hub* hub = HubFor(reinterpret_cast<void*>(real));                                              \
    if (hub == nullptr) return real != nullptr ? real arguments : CUPTI_ERROR_NOT_INITIALIZED;     \
    CUptiResult result = CUPTI_ERROR_OUT_OF_MEMORY;                                                \
    Guarded([&, &guest = hub->guest()] { result = action; });                                      \
    return result;                                                                                 \
  }
WARPLINE_CUPTI_EXPORTS(WARPLINE_DEFINE_EXPORT)

#define WARPLINE_DEFINE_RELAY(name, parameters, arguments)                                \
  WARPLINE_DECLARE(name, parameters);                                                     \
  CUptiResult Wrap##name parameters {                                                     \
    static constinit std::atomic<void*> next = nullptr;                                   \
    static constinit std::atomic<void*> in_hub = nullptr;                                 \
    const Hub* hub = Hub::Current();                                                      \
    const auto real = Cached<decltype(&Wrap##name)>(hub != nullptr ? in_hub : next, [&] { \
      return hub != nullptr ? hub->cupti().Find("cupti" #name) : FindNext("cupti" #name); \
    });                                                                                   \
    return real != nullptr ? real arguments : CUPTI_ERROR_NOT_SUPPORTED;                  \
  }
WARPLINE_CUPTI_RELAYS(WARPLINE_DEFINE_RELAY)

namespace {

void* FindWrapper(std::string_view symbol) {
#define WARPLINE_MATCH(name, ...) \
  if (symbol == "cupti" #name) return reinterpret_cast<void*>(&Wrap##name);
  WARPLINE_CUPTI_EXPORTS(WARPLINE_MATCH)
  WARPLINE_CUPTI_RELAYS(WARPLINE_MATCH)
  return nullptr;
}

}  // namespace

bool IsCuptiExport(std::string_view name) { return FindWrapper(name) != nullptr; }

void* WrapCuptiAddress(const char* name, void* address) {
  void* wrapper = FindWrapper(name);
  const Hub* hub = wrapper != nullptr ? HubFor(address) : Hub::Current();
  if (hub == nullptr) return address;
  if (wrapper != nullptr) return wrapper;
  // Two copies cannot both be active, so a guest with its own is given the hub's.
  void* in_hub = hub->cupti().Find(name);
  return in_hub != nullptr ? in_hub : address;
}

}  // namespace warpline::preload
