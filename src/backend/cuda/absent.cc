// Stands in for the CUDA back end in a build that found no nvcc.
#include "backend/audit.h"
#include "backend/backends.h"
#include "base/error.h"

namespace assay {
namespace {

[[noreturn]] void refuse() {
  throw InputError("This build has no CUDA back end; build it again with nvcc on the PATH, or use --device cpu.");
}

}  // namespace

Gpu find_gpu() { refuse(); }

GpuNeeds gpu_needs(const Program&, const Capacity&) { refuse(); }

// NOLINTNEXTLINE(performance-unnecessary-value-param): the real back end keeps the taps.
std::unique_ptr<Backend> make_cuda_backend(const Program&, Capacity, Taps, const LoadHooks&) { refuse(); }

Audit audit_gpu(const Program&) { refuse(); }

Audit audit_gpu() { refuse(); }

}  // namespace assay
