// The shared runtime's wrappers. One process may hold runtimes 12 and 13, so each function is
// exported once per symbol version and sends its callers to the runtime they were linked with.
#include <dlfcn.h>

#include <string>

#include "preload/guard.h"
#include "preload/hooks/hook.h"
#include "preload/hooks/table.h"
#include "preload/loader.h"
#include "writer/paths.h"

namespace warpline::preload {
namespace {

constexpr int kSymbolNotFound = 302;  // cudaErrorSharedObjectSymbolNotFound

void* FindNext(const char* symbol, const std::string& major) {
  // Another preloaded library comes before the runtime.
  void* next = RealDlsym(RTLD_NEXT, symbol);
  if (next != nullptr && !wlt::BaseName(ObjectOf(next)).starts_with("libcudart")) return next;
  const std::string version = "libcudart.so." + major;
  next = dlvsym(RTLD_NEXT, symbol, version.c_str());
  // Python's extensions are opened RTLD_LOCAL, and wheels rename the libraries they bundle.
  for (const std::string& path : LoadedObjects()) {
    if (next != nullptr) break;
    if (!wlt::BaseName(path).starts_with("libcudart")) continue;
    if (void* library = dlopen(path.c_str(), RTLD_LAZY | RTLD_NOLOAD)) {
      next = dlvsym(library, symbol, version.c_str());
    }
  }
  dlerror();
  return next;
}

int CallRuntime(Hook& hook, std::atomic<Entry>& next, const char* major,
                const Arguments& arguments) {
  Entry real = next.load(std::memory_order_relaxed);
  if (real == nullptr) {
    Guarded([&] { real = reinterpret_cast<Entry>(FindNext(hook.symbol(), major)); });
    if (real == nullptr) return kSymbolNotFound;
    next.store(real, std::memory_order_relaxed);
  }
  return InterceptRuntime(hook, real, arguments);
}

}  // namespace

#define WARPLINE_VERSIONED_WRAPPER(symbol, major)                              \
  WARPLINE_EXPORT int WarplineRuntime##major##_##symbol(WARPLINE_PARAMETERS) { \
    static constinit std::atomic<Entry> next = nullptr;                        \
    return CallRuntime(hook_##symbol, next, #major, WARPLINE_ARGUMENTS);       \
  }                                                                            \
  __asm__(".symver WarplineRuntime" #major "_" #symbol "," #symbol "@libcudart.so." #major);

#define WARPLINE_WRAPPERS(symbol, role, stream, layout, first)                             \
  static constinit Hook hook_##symbol(#symbol, Role::role, stream, Layout::layout, first); \
  WARPLINE_VERSIONED_WRAPPER(symbol, 12)                                                   \
  WARPLINE_VERSIONED_WRAPPER(symbol, 13)
WARPLINE_RUNTIME_HOOKS(WARPLINE_WRAPPERS)

}  // namespace warpline::preload
