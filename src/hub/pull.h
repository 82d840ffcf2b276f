// Makes a model from the hub whole in the cache. The files that mark a snapshot as whole come last, and the ref after
// them, so a pull that stops leaves the earlier revision in use and is never taken for a model.
#pragma once

#include <filesystem>

#include "hub/cached_repository.h"
#include "hub/hub.h"
#include "hub/remote_repository.h"

namespace assay {

// Returns the snapshot's folder, or the GGUF file in it.
std::filesystem::path pull(const ModelName& name, RemoteRepository& remote, const CachedRepository& cache,
                           const ResolveHooks& hooks);

}  // namespace assay
