#include "format/file_checks.h"

#include <algorithm>
#include <vector>

namespace assay {

std::string shown(std::string_view name) {
  constexpr std::size_t kLongest = 100;
  return fmt::format("{:?}{}", name.substr(0, kLongest), name.size() > kLongest ? "..." : "");
}

DamagedFile::DamagedFile(const std::filesystem::path& path, std::string_view cause)
    : InputError("{} is cut off or corrupt ({}); delete it and download it again.", path.string(), cause),
      cause_(cause) {}

void refuse_lfs_pointer(const MappedFile& file) {
  if (file.text().starts_with("version https://git-lfs")) {
    throw InputError("{} is a Git LFS pointer, not the file itself; run `git lfs pull` in its folder.",
                     file.path().string());
  }
}

std::optional<std::uint64_t> tensor_bytes(DataType type, std::span<const std::size_t> shape) {
  constexpr std::uint64_t kMostValues = std::uint64_t{1} << 56;
  if ((shape.empty() ? 1 : shape.back()) % info(type).block_values != 0) return std::nullopt;
  std::uint64_t values = 1;
  for (const std::size_t size : shape) {
    if (size != 0 && values > kMostValues / size) return std::nullopt;
    values *= size;
  }
  return bytes_for(type, values);
}

void refuse_overlaps(std::span<const Tensor> tensors) {
  std::vector<const Tensor*> order;
  for (const Tensor& tensor : tensors) {
    if (!tensor.bytes.empty()) order.push_back(&tensor);
  }
  std::ranges::sort(order, {}, [](const Tensor* tensor) { return tensor->bytes.data(); });
  for (std::size_t i = 1; i < order.size(); ++i) {
    const Tensor &before = *order[i - 1], &after = *order[i];
    if (before.bytes.data() + before.bytes.size() > after.bytes.data()) {
      throw DamagedFile(after.file->path(),
                        fmt::format("the tensors {} and {} overlap", shown(before.name), shown(after.name)));
    }
  }
}

}  // namespace assay
