#include "launcher/analysis/advice.h"

#include <algorithm>
#include <string_view>

#include "launcher/model/attribution.h"
#include "writer/format/stack_coding.h"

namespace warpline {
namespace {

// A framework with no words of its own gets the plain ones.
struct Advice {
  const char* plain;
  const char* pytorch = nullptr;
  const char* jax = nullptr;

  std::string For(Framework framework) const {
    if (framework == Framework::kPyTorch && pytorch != nullptr) return pytorch;
    return framework == Framework::kJax && jax != nullptr ? jax : plain;
  }
};

// By Cause.
constexpr Advice kByLoss[] = {
    {"Launch less often: replay the loop as a CUDA graph, fuse kernels, or give each kernel more "
     "work.",
     "Launch less often: use torch.compile (mode=\"reduce-overhead\" adds CUDA graphs) and fused "
     "optimizers, or give each kernel more work with a larger batch.",
     "Launch less often: put the whole step under jax.jit and loops under jax.lax.scan, or use a "
     "larger batch."},
    {"Prepare the next input on another thread while the GPU works on this one, and move logging "
     "and I/O out of the loop.",
     "Prepare the next input while the GPU works on this one, as DataLoader workers do, and move "
     "logging and I/O out of the loop."},
    {"Wait less often, so that the host can run ahead: order work with streams and events, and "
     "keep results on the GPU.",
     "Wait less often, so that the host can run ahead. .item(), .cpu(), print and `if tensor` all "
     "wait: sum up on the GPU, and read the result every hundred steps.",
     "Wait less often, so that the host can run ahead. float(), np.asarray(), print and "
     "block_until_ready() all wait: keep results on the device, and read them every hundred "
     "steps."},
    {"Allocate once and reuse, or use a pool such as cudaMallocAsync.",
     "Drop empty_cache(), or set PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True if shapes vary.",
     "Let JAX keep its pool: leave XLA_PYTHON_CLIENT_ALLOCATOR and XLA_PYTHON_CLIENT_PREALLOCATE "
     "unset."},
    {"This is mostly the tracer's cost, not the program's: timing nodes one by one makes a graph's "
     "launch up to ten times slower. Record with --graph-trace graph to see the true gaps."},
    {"The cause is not in this GPU's trace. Look for another process on the GPU (nvidia-smi), a "
     "stream that waits for another GPU, a host function or a prefetch, or work that the trace "
     "lacks."},
    {"Copy on a second stream while kernels work on the chunk before, or keep the data on the GPU.",
     nullptr,
     "Call jax.device_put on the next batch before this step, or keep the data on the GPU."},
    {"Use pinned memory (cudaMallocHost). It copies faster and does not block the host.",
     "Use pinned memory: pin_memory=True, with non_blocking=True in .to(). It copies faster and "
     "does not block the host.",
     "Keep arrays on the GPU between calls, or call jax.device_put on the next batch ahead of "
     "time."},
    {"Gather the pieces in one buffer and copy that, or pass small values as kernel arguments.",
     "Stack the pieces in one tensor and copy that, and make constants once, on the GPU.",
     "Stack the pieces in one array and transfer that."},
    {"Name a stream in every launch, copy and memset, create streams with cudaStreamNonBlocking, "
     "or compile with --default-stream per-thread. First check that nothing relies on this order."},
    {"Split the work over at least as many blocks as there are multiprocessors, batch small "
     "problems together, or run independent kernels on several streams.",
     "Use a larger batch, or join small tensors so that one operator covers them.",
     "Use a larger batch, or join small problems with jax.vmap."},
    {"Start each collective as soon as its data is ready, on a stream of its own, or communicate "
     "less often. A collective also lasts as long as the slowest rank.",
     "Start each collective as soon as its data is ready (in DDP, a smaller bucket_cap_mb), or "
     "communicate less often (no_sync). A collective also lasts as long as the slowest rank."},
};
static_assert(std::size(kByLoss) == static_cast<size_t>(Cause::kCount));

// DDP's buckets have no part in these.
constexpr std::pair<std::string_view, const char*> kByCollective[] = {
    {"_SendRecv",
     "These are all-to-alls, or sends and receives. Start them early, with async_op=True or isend, "
     "and run other work until their result is needed: another micro-batch, or layers that do not "
     "depend on it."},
    {"_AllGather",
     "Gather the next layer's weights while this one runs (in FSDP, prefetch), or communicate less "
     "often: keep them until the backward pass."},
    {"_ReduceScatter",
     "Start each reduction as soon as its gradients are ready (in FSDP, wrap each block rather "
     "than "
     "the whole model), or communicate less often with gradient accumulation."},
};

struct CauseAdvice {
  std::string_view keyword;
  Advice advice;
};

constexpr CauseAdvice kByCause[] = {
    {"garbage_collection",
     {"Call gc.freeze() after set-up, or gc.disable() and collect at a step of your choice, the "
      "same on all ranks. A collection takes longer the more Python objects are alive."}},
    {"data_loader",
     {"Give the DataLoader more num_workers, with persistent_workers=True, or make each sample "
      "cheaper to load."}},
    {"torch_compile",
     {"torch.compile compiles again inside the loop. TORCH_LOGS=recompiles says why; pad inputs to "
      "a few shapes, or pass dynamic=True."}},
    {"triton_compile",
     {"Triton compiles for each new constexpr value and autotuning key. Use fewer of them, and "
      "keep "
      "TRITON_CACHE_DIR between runs."}},
    {"xla_compile",
     {"JAX compiles for each new shape, static argument or function object. JAX_LOG_COMPILES=1 "
      "says "
      "which; pad inputs, and call jax.jit outside the loop."}},
    {"module_loading",
     {"Load each module once, before the loop (CUDA_MODULE_LOADING=EAGER loads all at the start), "
      "and build for this GPU so that no PTX is compiled."}},
    {"setup", {"Create streams, graphs and contexts once, before the loop."}},
    {"import", {"Import the modules before the loop."}},
    {"gil", {"Move the other thread's Python work into a process of its own."}},
    {"disk", {"Read ahead or write behind on another thread, or use a faster disk."}},
    {"sleeping",
     {"The thread sleeps there, or waits for a lock, a queue or the network. Remove the wait, or "
      "start what it waits for earlier."}},
    {"running",
     {"Make that code faster, or run it on another thread while the GPU works.",
      "Make that code faster, move it to the GPU, or run it ahead in DataLoader workers.",
      "Make that code faster, move it under jax.jit, or run it ahead in another process."}},
    {"slow_launch",
     {"The work began long after its launch. Look for another process on the GPU (nvidia-smi), or "
      "another thread that holds CUDA's lock."}},
    {"after_wait",
     {"The wait empties the GPU's queue, so the GPU idles through all that follows it. Wait less "
      "often, or launch the next work first."}},
};

bool Has(std::string_view text, std::string_view part) { return text.find(part) != text.npos; }

}  // namespace

Framework FrameworkOf(const Process& process) {
  Framework found = Framework::kNone;
  for (NameId id = 1; id < process.names.size(); ++id) {
    const std::string& name = process.names[id];
    if (!name.starts_with(wlt::kStackMagic)) {
      if (name == kOpDomain || Has(name, "2at6native") || Has(name, "at::native::"))
        return Framework::kPyTorch;
    } else if (Has(name, "/jax/_src/") || Has(name, "/jaxlib/")) {
      found = Framework::kJax;  // It may well use PyTorch, for loading data only.
    } else if (found == Framework::kNone && Has(name, "-packages/torch/")) {
      found = Framework::kPyTorch;
    }
  }
  return found;
}

std::string AdviceFor(Cause cause, Framework framework) {
  return kByLoss[static_cast<size_t>(cause)].For(framework);
}

std::string AdviceForCollective(std::string_view kernel, Framework framework) {
  if (framework != Framework::kPyTorch) return {};
  for (const auto& [part, advice] : kByCollective) {
    if (Has(kernel, part))
      return std::string(advice) + " Each also lasts as long as the slowest rank.";
  }
  return {};
}

std::string AdviceForCauses(const Finding& finding, Framework framework) {
  std::string text;
  for (const FindingCause& cause : finding.causes) {
    const auto* const known = std::ranges::find(kByCause, cause.keyword, &CauseAdvice::keyword);
    const bool leads = &cause == finding.causes.data() || 4 * cause.ns >= finding.at_stake_ns;
    if (!leads || known == std::end(kByCause)) continue;
    const std::string advice = known->advice.For(framework);
    if (!Has(text, advice)) text += (text.empty() ? "" : " ") + advice;
  }
  return text;
}

}  // namespace warpline
