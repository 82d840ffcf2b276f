#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "base/file.h"
#include "format/data_type.h"

namespace assay {

// A tensor as a file holds it. `bytes` is known to match `shape` and `type`, and may have any alignment.
struct Tensor {
  std::string name;
  DataType type = DataType::f32;
  std::vector<std::size_t> shape;  // Outermost first, as in PyTorch, for GGUF too.
  std::span<const std::byte> bytes;
  std::shared_ptr<const MappedFile> file;  // Keeps `bytes` alive. Null when the caller owns them.
};

}  // namespace assay
