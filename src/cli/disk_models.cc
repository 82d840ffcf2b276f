#include "cli/disk_models.h"

#include <filesystem>
#include <stdexcept>

#include "certify/vault.h"
#include "hub/hub.h"
#include "hub/local_model.h"

namespace assay {
namespace {

namespace fs = std::filesystem;

DiskModel local_model(const fs::path& named) {
  const auto [name, path] = resolve_local_model(named);
  if (!fs::is_directory(path)) return {name, "gguf", fs::file_size(path), std::nullopt, true};
  DiskModel model{.name = name, .format = "safetensors", .served = true};
  for (const fs::directory_entry& entry : fs::directory_iterator(path)) {
    if (entry.path().extension() == ".safetensors") model.bytes += entry.file_size();
  }
  return model;
}

// A broken cache must not hide the served model, nor a broken vault any. `assay list` and `assay vault` say why.
void if_readable(const std::function<void()>& read) {
  try {
    read();
  } catch (const std::runtime_error&) {
    return;
  }
}

}  // namespace

std::vector<DiskModel> disk_models(const std::string& served, const std::string& vault_folder) {
  std::vector<DiskModel> models;
  if_readable([&] {
    if (fs::exists(served)) models.push_back(local_model(served));
  });
  if_readable([&] {
    for (const CachedModel& cached : list_models(HubSettings::from_environment())) {
      models.push_back({cached.name, cached.format, cached.bytes, std::nullopt, cached.name == served});
    }
  });
  if_readable([&] {
    const std::unique_ptr<Vault> vault = Vault::open_existing(vault_folder);
    if (!vault) return;
    for (DiskModel& model : models) {
      if (const auto newest = vault->newest_verdict(model.name)) model.verdict = name_of(newest->verdict);
    }
  });
  return models;
}

}  // namespace assay
