// What the readers of weight files share: their sentences for a damaged file, and the check of a tensor's extent.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "base/error.h"
#include "base/file.h"
#include "format/tensor.h"

namespace assay {

// A name from a file, fit for a message: in quotes, escaped, and cut if it is long.
std::string shown(std::string_view name);

class DamagedFile : public InputError {
 public:
  DamagedFile(const std::filesystem::path& path, std::string_view cause);

  // For a caller that knows a better mend than a download.
  const std::string& cause() const { return cause_; }

 private:
  std::string cause_;
};

// A clone made without Git LFS has a few lines of text in place of each large file.
void refuse_lfs_pointer(const MappedFile& file);

// The bytes that a tensor takes, or nothing when its rows are not whole blocks or no file could hold it.
std::optional<std::uint64_t> tensor_bytes(DataType type, std::span<const std::size_t> shape);

// No two tensors of one file share bytes.
void refuse_overlaps(std::span<const Tensor> tensors);

}  // namespace assay
