#include "format/safetensors.h"

#include <algorithm>
#include <cstring>
#include <nlohmann/json.hpp>
#include <optional>
#include <set>

#include "base/json.h"
#include "format/file_checks.h"

namespace assay {
namespace {

namespace fs = std::filesystem;

// Unlike `Json`, it finds a key in logarithmic time.
using Header = nlohmann::json;

constexpr std::uint64_t kMostHeaderBytes = 100'000'000;  // The format's own limit.

std::optional<DataType> float_type(std::string_view name) {
  if (name == "F32") return DataType::f32;
  if (name == "F16") return DataType::f16;
  if (name == "BF16") return DataType::bf16;
  return std::nullopt;
}

std::optional<std::vector<std::size_t>> sizes_at(const Header& entry, const char* key) {
  const auto list = entry.find(key);
  if (list == entry.end() || !list->is_array()) return std::nullopt;
  std::vector<std::size_t> sizes;
  for (const Header& size : *list) {
    if (!size.is_number_unsigned()) return std::nullopt;
    sizes.push_back(size.get<std::size_t>());
  }
  return sizes;
}

// From each shard's file name to the tensors that it must hold.
std::map<std::string, std::vector<std::string>> read_index(const fs::path& path) {
  const Json index = read_json_object(path);
  const auto weight_map = index.find("weight_map");
  if (weight_map == index.end() || !weight_map->is_object()) throw DamagedFile(path, "it has no weight_map");
  std::map<std::string, std::vector<std::string>> shards;
  for (const auto& [tensor, shard] : weight_map->items()) {
    if (!shard.is_string()) throw DamagedFile(path, fmt::format("it names no file for {}", shown(tensor)));
    const auto& name = shard.get_ref<const std::string&>();
    const auto is_odd = [](unsigned char letter) { return letter == '/' || letter == '\\' || letter < ' '; };
    if (name.empty() || name == "." || name == ".." || std::ranges::any_of(name, is_odd)) {
      throw InputError("{} names the shard {}, which is not a file in its folder; give the plain file name.",
                       path.string(), shown(name));
    }
    shards[name].push_back(tensor);
  }
  return shards;
}

Safetensors read_shards(const fs::path& index) {
  Safetensors all;
  std::set<std::string> names;
  for (const auto& [name, listed] : read_index(index)) {
    const fs::path path = index.parent_path() / name;
    if (std::error_code ignored; !fs::exists(path, ignored)) {
      throw InputError("The shard {}, which {} names, is missing; download the model again.", shown(name),
                       index.string());
    }
    Safetensors shard = read_safetensors_file(path);
    for (Tensor& tensor : shard.tensors) {
      if (!names.insert(tensor.name).second) {
        throw DamagedFile(path, fmt::format("another shard holds {} too", shown(tensor.name)));
      }
      all.tensors.push_back(std::move(tensor));
    }
    all.other_types.merge(shard.other_types);
    for (const std::string& tensor : listed) {
      if (!names.contains(tensor) && !all.other_types.contains(tensor)) {
        throw DamagedFile(path, fmt::format("it lacks {}, which the index puts there", shown(tensor)));
      }
    }
  }
  return all;
}

}  // namespace

Safetensors read_safetensors_file(const fs::path& path) {
  const auto file = std::make_shared<const MappedFile>(path);
  refuse_lfs_pointer(*file);
  std::uint64_t header_bytes = 0;
  if (file->bytes().size() < sizeof header_bytes) throw DamagedFile(path, "it has no header");
  std::memcpy(&header_bytes, file->bytes().data(), sizeof header_bytes);
  if (header_bytes > std::min<std::uint64_t>(kMostHeaderBytes, file->bytes().size() - sizeof header_bytes)) {
    throw DamagedFile(path, "its header is too long for it");
  }
  const Header header = Header::parse(file->text().substr(sizeof header_bytes, header_bytes), nullptr, false);
  if (!header.is_object()) throw DamagedFile(path, "its header is not a JSON object");
  file->release(file->bytes().first(header_bytes));
  const auto data = file->bytes().subspan(sizeof header_bytes + header_bytes);

  Safetensors read;
  std::size_t end = 0;
  for (const auto& [name, entry] : header.get_ref<const Header::object_t&>()) {
    if (name == "__metadata__") {
      for (const auto& [key, text] : entry.items()) {
        if (text.is_string()) read.metadata[key] = text;
      }
      continue;
    }
    const auto fault = [&](std::string_view what) {
      return DamagedFile(path, fmt::format("the tensor {} {}", shown(name), what));
    };
    const auto dtype = entry.find("dtype");
    const auto shape = sizes_at(entry, "shape"), offsets = sizes_at(entry, "data_offsets");
    if (dtype == entry.end() || !dtype->is_string() || !shape || !offsets || offsets->size() != 2) {
      throw fault("lacks a valid dtype, shape or data_offsets");
    }
    const std::size_t first = offsets->front(), last = offsets->back();
    if (first > last || last > data.size()) throw fault("runs past its end");
    end = std::max(end, last);
    if (const auto type = float_type(dtype->get<std::string>())) {
      if (tensor_bytes(*type, *shape) != last - first) throw fault("has a size that does not fit its shape");
      read.tensors.push_back({name, *type, *shape, data.subspan(first, last - first), file});
    } else {
      read.other_types.emplace(name, dtype->get<std::string>());
    }
  }
  // A wrong header length would otherwise shift every tensor unnoticed.
  if (end != data.size()) throw DamagedFile(path, "it has bytes after its last tensor");
  refuse_overlaps(read.tensors);
  return read;
}

Safetensors read_safetensors_folder(const fs::path& folder) {
  const fs::path single = folder / "model.safetensors", index = folder / "model.safetensors.index.json";
  std::error_code ignored;
  if (fs::exists(single, ignored)) return read_safetensors_file(single);
  if (fs::exists(index, ignored)) return read_shards(index);
  throw InputError(
      "{} has neither model.safetensors nor model.safetensors.index.json; download the weights, or convert them to "
      "safetensors.",
      folder.string());
}

}  // namespace assay
