// Defines the driver's exported functions, each with its callbacks and its row in the table behind
// cuGetProcAddress.
#pragma once

#include <string_view>
#include <type_traits>

#include "tests/fakes/driver/gpu.h"

namespace fake {

// Always true, so that a static variable can call it.
bool RegisterEntry(std::string_view symbol, int since_version, void* address) noexcept;

constexpr bool WorksBeforeInit(std::string_view symbol) {
  return symbol == "cuInit" || symbol == "cuDriverGetVersion" || symbol.starts_with("cuGet");
}

template <typename Parameters>
const char* SymbolOf(const Parameters& parameters) {
  if constexpr (requires { parameters.f; }) {
    if (parameters.f != nullptr) return parameters.f->image->name;
  }
  return nullptr;
}

template <bool kWorksBeforeInit, typename Body>
CUresult RunEntry(const ApiCall& call, const Body& body) {
  const CUresult state = driver_state.load(std::memory_order_relaxed);
  if (!kWorksBeforeInit && state != CUDA_SUCCESS) return state;
  return static_cast<CUresult>(Observed(tool_link, call, [&]() -> CUresult {
    try {
      if constexpr (std::is_void_v<decltype(body())>) {
        body();
        return CUDA_SUCCESS;
      } else {
        return body();
      }
    } catch (const Failure& failure) {
      return failure.result;
    }
  }));
}

}  // namespace fake

// The assembler name sidesteps the macros with which cuda.h renames old versions. `body` is a
// statement; in it, `null_stream` is what the null stream means to this variant.
#define FAKE_DRIVER_ENTRY(text, function, id, since, fallback, signature, values, ...)   \
  FAKE_EXPORT CUresult function signature __asm__(text);                                 \
  CUresult function signature {                                                          \
    [[maybe_unused]] CUstream null_stream = fallback;                                    \
    const auto parameters = FAKE_LIST values;                                            \
    return fake::RunEntry<fake::WorksBeforeInit(text)>(                                  \
        {CUPTI_CB_DOMAIN_DRIVER_API, id, text, &parameters, fake::SymbolOf(parameters)}, \
        [&] { __VA_ARGS__; });                                                           \
  }                                                                                      \
  [[maybe_unused]] static const bool function##_registered =                             \
      fake::RegisterEntry(text, since, reinterpret_cast<void*>(&(function)));

#define ENTRY(name, since, signature, arguments, ...)                                             \
  FAKE_DRIVER_ENTRY(#name, Entry_##name, CUPTI_DRIVER_TRACE_CBID_##name, since, CU_STREAM_LEGACY, \
                    signature, (name##_params{FAKE_LIST arguments}), __VA_ARGS__)

#define ENTRY_WITHOUT_PARAMETERS(name, since, ...)                                                \
  FAKE_DRIVER_ENTRY(#name, Entry_##name, CUPTI_DRIVER_TRACE_CBID_##name, since, CU_STREAM_LEGACY, \
                    (), (0), __VA_ARGS__)

// A function and its twin for per-thread default streams.
#define STREAM_ENTRY(name, suffix, since, signature, arguments, ...)                             \
  ENTRY(name, since, signature, arguments, __VA_ARGS__)                                          \
  FAKE_DRIVER_ENTRY(#name #suffix, Entry_##name##suffix, CUPTI_DRIVER_TRACE_CBID_##name##suffix, \
                    since, CU_STREAM_PER_THREAD, signature,                                      \
                    (name##suffix##_params{FAKE_LIST arguments}), __VA_ARGS__)
