#include "launcher/model/memory_holders.h"

#include <fmt/format.h>

#include <algorithm>

#include "launcher/model/library_code.h"
#include "writer/common/paths.h"

namespace warpline {
namespace {

// By a part of the binary's path.
constexpr std::pair<std::string_view, std::string_view> kLibraries[] = {
    {"/libnccl", "NCCL"},         {"/libcudnn", "cuDNN"},           {"/libcublas", "cuBLAS"},
    {"/libcufft", "cuFFT"},       {"/libcurand", "cuRAND"},         {"/libcusolver", "cuSOLVER"},
    {"/libcusparse", "cuSPARSE"}, {"/libnvshmem", "NVSHMEM"},       {"/libnvinfer", "TensorRT"},
    {"/libtorch", "PyTorch"},     {"/xla_cuda_plugin", "XLA"},      {"/jaxlib/", "XLA"},
    {"/cupy_backends/", "CuPy"},  {"/libtensorflow", "TensorFlow"},
};

bool NameStartsWithAny(const StackFrame& frame, std::initializer_list<std::string_view> starts) {
  const std::string_view name = wlt::BaseName(frame.module);
  return std::ranges::any_of(starts, [&](auto start) { return name.starts_with(start); });
}

// The innermost native frame that does more than pass the request on.
const StackFrame* OwningFrame(const Stack& stack) {
  const auto found = std::ranges::find_if(stack.frames, [](const StackFrame& frame) {
    return !frame.is_python() &&
           !NameStartsWithAny(frame, {"libcuda.so", "libcudart", "libcupti", "libwarpline"});
  });
  return found == stack.frames.end() ? nullptr : &*found;
}

// Empty for the program's own code.
std::string LibraryOf(const StackFrame& frame) {
  for (const auto& [part, name] : kLibraries) {
    if (frame.module.find(part) != std::string::npos) return std::string(name);
  }
  const bool is_own = !IsLibraryModule(frame.module) || NameStartsWithAny(frame, {"libffi"});
  return is_own ? "" : std::string(wlt::BaseName(frame.module));
}

}  // namespace

std::string MemoryHolder::Describe() const {
  // The members of a Sequential are bare numbers, which would read as a second line.
  const bool is_number =
      !module.empty() && module.find_first_not_of("0123456789.") == std::string::npos;
  const std::string module_text = is_number ? "module " + module : module;
  std::vector<std::string_view> parts = {library, line.place, module_text, op};
  std::erase(parts, "");
  if (parts.empty()) parts.emplace_back("no line");
  if (is_managed) parts.emplace_back("managed");
  if (kind == HolderKind::kGraphTensor) parts.emplace_back("in a graph's pool");
  return fmt::format("{}", fmt::join(parts, ", "));
}

SourceLine AllocatingLine(const Process& process, const Stack& stack) {
  const StackFrame* const frame = stack.user_line();
  if (frame == nullptr || !frame->is_library) return UserLine(process, stack);
  const auto script = std::ranges::find_if(stack.frames, &StackFrame::is_python);
  return script == stack.frames.end() ? SourceLine() : UserLine(process, Stack{{*script}});
}

size_t MemoryHolders::SiteHash::operator()(const Site& site) const {
  constexpr uint64_t kMix = 0x9e3779b97f4a7c15;
  const uint64_t labels = uint64_t{site.module} << 32 | site.op;
  return (labels * kMix + site.stack) * kMix + site.device;
}

uint32_t MemoryHolders::IdOf(const Allocation& row) {
  const Site site{row.stack, row.module, row.op, DeviceOfMemory(row), row.kind, row.during_capture};
  const auto [known, is_new] = sites_.try_emplace(site);
  if (!is_new) return known->second;
  const auto [entry, is_new_holder] = ids_.try_emplace(OfSite(site), holders_.size());
  if (is_new_holder) holders_.push_back(&entry->first);
  has_tensors_ |= entry->first.is_tensor();
  has_torch_pool_ |=
      entry->first.kind == HolderKind::kAllocator && row.kind == AllocationKind::kPool;
  return known->second = entry->second;
}

const MemoryHolder& MemoryHolders::OfStack(NameId id) {
  const auto [entry, is_new] = stacks_.try_emplace(id);
  MemoryHolder& holder = entry->second;
  if (!is_new) return holder;
  const Stack stack = ResolveStack(process_, id);
  holder.line = AllocatingLine(process_, stack);
  const StackFrame* const owner = OwningFrame(stack);
  if (owner == nullptr) {
    holder.kind = HolderKind::kUnknown;
  } else if (NameStartsWithAny(*owner, {"libc10_cuda"})) {
    holder.kind = HolderKind::kAllocator;
  } else {
    holder.library = LibraryOf(*owner);
    holder.kind = holder.library.empty() ? HolderKind::kProgram : HolderKind::kLibrary;
  }
  return holder;
}

MemoryHolder MemoryHolders::OfSite(const Site& site) {
  MemoryHolder holder = OfStack(site.stack);
  holder.device = site.device;
  holder.is_managed = site.kind == AllocationKind::kManaged;
  holder.module = process_.names[site.module];
  if (holder.line.empty()) holder.op = process_.names[site.op];
  const bool is_in_graph = site.kind == AllocationKind::kGraph;
  if (site.kind == AllocationKind::kTensor) {
    holder.kind = site.during_capture ? HolderKind::kGraphTensor : HolderKind::kTensor;
    holder.library.clear();
  } else if (holder.kind == HolderKind::kAllocator && (is_in_graph || site.during_capture)) {
    holder.kind = HolderKind::kAllocatorGraphs;
  } else if (is_in_graph) {
    holder.kind = HolderKind::kGraph;
  }
  return holder;
}

}  // namespace warpline
