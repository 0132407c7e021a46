// cuGetProcAddress and cuGetExportTable.
#include <cstring>

#include "tests/fakes/driver/entry.h"

namespace fake {
namespace {

struct Entry {
  std::string_view base_name;
  int since_version;
  bool per_thread;
  void* address;
};

std::vector<Entry>& Entries() {
  static auto& entries = *new std::vector<Entry>;
  return entries;
}

// The newest variant that the requested version knows, so one name can have several signatures.
CUdriverProcAddressQueryResult LookUp(std::string_view name, void** address, int version,
                                      cuuint64_t flags) {
  Require(version <= DriverVersion(), CUDA_ERROR_INVALID_VALUE);
  const bool per_thread = (flags & CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM) != 0;
  auto status = CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND;
  int best_rank = -1;
  *address = nullptr;
  for (const Entry& entry : Entries()) {
    if (entry.base_name != name || (entry.per_thread && !per_thread)) continue;
    status = CU_GET_PROC_ADDRESS_VERSION_NOT_SUFFICIENT;
    const int rank = 2 * entry.since_version + (entry.per_thread ? 1 : 0);
    if (entry.since_version > version || rank < best_rank) continue;
    best_rank = rank;
    *address = entry.address;
  }
  return *address != nullptr ? CU_GET_PROC_ADDRESS_SUCCESS : status;
}

}  // namespace

bool RegisterEntry(std::string_view symbol, int since_version, void* address) noexcept {
  Entries().push_back({symbol.substr(0, symbol.find('_')), since_version,
                       symbol.ends_with("_ptsz") || symbol.ends_with("_ptds"), address});
  return true;
}

ENTRY(cuGetProcAddress, 11030, (const char* name, void** address, int version, cuuint64_t flags),
      (name, address, version, flags),
      Require(LookUp(name, address, version, flags) == CU_GET_PROC_ADDRESS_SUCCESS,
              CUDA_ERROR_NOT_FOUND))
ENTRY(cuGetProcAddress_v2, 12000,
      (const char* name, void** address, int version, cuuint64_t flags,
       CUdriverProcAddressQueryResult* status),
      (name, address, version, flags, status), {
        const auto found = LookUp(name, address, version, flags);
        if (status != nullptr) *status = found;
      })
ENTRY(cuGetExportTable, 3000, (const void** table, const CUuuid* id), (table, id), {
  Require(std::memcmp(id, &kToolLinkId, sizeof(*id)) == 0, CUDA_ERROR_INVALID_VALUE);
  *table = &tool_link;
})

}  // namespace fake
