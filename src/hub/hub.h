// Finds a model on disk or downloads it, in the Hugging Face cache that the Python tools use too.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace assay {

struct HubSettings {
  std::filesystem::path cache;
  std::string endpoint;
  std::optional<std::string> token;
  bool offline = false;

  // As huggingface_hub reads them: HF_HOME, HF_HUB_CACHE, HF_TOKEN, HF_ENDPOINT and HF_HUB_OFFLINE.
  static HubSettings from_environment();
};

// What is known of a model before its weights are downloaded.
struct ModelPreview {
  struct GgufChoice {
    std::string tag;  // What follows the colon in a model's name, such as "Q8_0".
    std::uint64_t bytes;
  };

  std::optional<std::filesystem::path> config;  // config.json, for safetensors.
  std::string gguf_first_bytes;                 // Otherwise, the start of the GGUF file.
  std::uint64_t weight_bytes = 0;
  std::vector<GgufChoice> gguf_choices;  // The repository's GGUF files that Assay reads.
};

struct DownloadProgress {
  std::string file;
  std::uint64_t done;
  std::uint64_t total;
};

struct ResolveHooks {
  std::function<void(const ModelPreview&)> before_weights;  // May throw, to refuse the download.
  std::function<void(const DownloadProgress&)> on_progress;
  std::function<void(const std::string&)> on_notice;
  bool refresh = false;  // Asks the hub for its newest revision even when the cache has a whole one.
};

struct ResolvedModel {
  std::string name;            // What the server calls it.
  std::filesystem::path path;  // A folder, or a GGUF file.
};

// `model` is a folder, a GGUF file, or `org/name[@REVISION][:TAG]`. A model that is whole in the cache needs no
// network. Throws `InputError`.
ResolvedModel resolve_model(std::string_view model, const HubSettings& settings, const ResolveHooks& hooks);

struct CachedModel {
  std::string name;  // As `resolve_model` takes it.
  std::string revision;
  std::string format;  // "safetensors" or "gguf".
  std::uint64_t bytes;
  std::filesystem::path path;
};

// The models that are whole in the cache, by name.
std::vector<CachedModel> list_models(const HubSettings& settings);

}  // namespace assay
