#include "launcher/nvvp/tables.h"

#include <fmt/format.h>

namespace warpline::nvvp {
namespace {

constexpr char kCallColumns[] = "cbid start end processId threadId correlationId returnValue";
constexpr char kKernelColumns[] =
    "cacheConfig:BLOB=x'00' sharedMemoryConfig=0 registersPerThread "
    "partitionedGlobalCacheRequested=1 partitionedGlobalCacheExecuted=1 start end completed=0 "
    "deviceId contextId streamId gridX gridY gridZ blockX blockY blockZ staticSharedMemory "
    "dynamicSharedMemory localMemoryPerThread localMemoryTotal=0 correlationId gridId name "
    "queued=0 submitted=0 launchType isSharedMemoryCarveoutRequested=0 "
    "sharedMemoryCarveoutRequested=0 sharedMemoryExecuted";
constexpr char kCopyColumns[] =
    "copyKind srcKind dstKind flags bytes start end deviceId contextId streamId ";

TableWriter Activity(Database& database, std::string_view kind, const std::string& columns) {
  return {database, fmt::format("{}{}", kTablePrefix, kind), columns};
}

}  // namespace

Tables::Tables(Database& database)
    : strings(database, "StringTable", "value:TEXT"),
      devices(Activity(database, "DEVICE", DeviceColumnNames() + "uuid:BLOB name")),
      contexts(Activity(database, "CONTEXT", "contextId deviceId computeApiKind=1 nullStreamId")),
      streams(Activity(database, "STREAM", "contextId streamId priority flag correlationId=0")),
      names(Activity(database, "NAME", "objectKind objectId:BLOB name")),
      kernels(Activity(database, "CONCURRENT_KERNEL", kKernelColumns)),
      copies(Activity(database, "MEMCPY",
                      std::string(kCopyColumns) + "correlationId runtimeCorrelationId=0")),
      peer_copies(Activity(database, "MEMCPY2",
                           std::string(kCopyColumns) +
                               "srcDeviceId srcContextId dstDeviceId dstContextId correlationId")),
      memsets(Activity(
          database, "MEMSET",
          "value bytes start end deviceId contextId streamId correlationId flags memoryKind")),
      runtime_calls(Activity(database, "RUNTIME", kCallColumns)),
      driver_calls(Activity(database, "DRIVER", kCallColumns)),
      markers(Activity(database, "MARKER",
                       "flags timestamp id objectKind=2 objectId:BLOB name domain")),
      marker_data(Activity(database, "MARKER_DATA",
                           "flags id payloadKind=1 payload:BLOB=zeroblob(8) color category")),
      overheads(Activity(database, "OVERHEAD", "overheadKind objectKind objectId:BLOB start end")),
      migrations(
          Activity(database, "UNIFIED_MEMORY_COUNTER",
                   "counterKind value start end address srcId dstId streamId=0 processId flags")) {
  database.Execute(
      fmt::format("CREATE TABLE Version(version INTEGER); INSERT INTO Version VALUES ({}); "
                  "INSERT INTO StringTable VALUES (0, '-- null --')",
                  kWrittenVersion));
}

void Tables::Flush() {
  for (TableWriter* table :
       {&strings, &devices, &contexts, &streams, &names, &kernels, &copies, &peer_copies, &memsets,
        &runtime_calls, &driver_calls, &markers, &marker_data, &overheads, &migrations}) {
    table->Flush();
  }
}

}  // namespace warpline::nvvp
