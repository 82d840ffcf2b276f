// A model that the user names by its path.
#pragma once

#include <filesystem>

#include "hub/hub.h"

namespace assay {

// `path` exists. A folder with one GGUF file and no safetensors model stands for that file. Throws `InputError`.
ResolvedModel resolve_local_model(const std::filesystem::path& path);

}  // namespace assay
