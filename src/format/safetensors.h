// The reader of safetensors checkpoints. Every offset is checked against its file, so a cut-off or corrupt one is an
// `InputError`.
#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "format/tensor.h"

namespace assay {

struct Safetensors {
  std::vector<Tensor> tensors;                     // Those in F32, F16 or BF16.
  std::map<std::string, std::string> other_types;  // From the name of each other tensor to its type, such as "BOOL".
  std::map<std::string, std::string> metadata;     // Of a single file.
};

Safetensors read_safetensors_file(const std::filesystem::path& path);

// Reads `model.safetensors`, or else the shards that `model.safetensors.index.json` names.
Safetensors read_safetensors_folder(const std::filesystem::path& folder);

}  // namespace assay
