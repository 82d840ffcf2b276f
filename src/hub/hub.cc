#include "hub/hub.h"

#include <algorithm>
#include <cctype>

#include "base/display.h"
#include "base/error.h"
#include "hub/cached_repository.h"
#include "hub/local_model.h"
#include "hub/pull.h"

namespace assay {
namespace {

namespace fs = std::filesystem;

void notify(const ResolveHooks& hooks, const std::string& notice) {
  if (hooks.on_notice) hooks.on_notice(notice);
}

std::optional<fs::path> find_cached(const ModelName& name, const CachedRepository& cache, const ResolveHooks& hooks) {
  const std::optional<std::string> commit = cache.commit_of(name.revision);
  if (!commit) return std::nullopt;
  if (name.tag.empty() && cache.whole_safetensors(*commit)) return cache.snapshot(*commit);
  std::string chosen;
  try {
    chosen = choose_gguf(cache.files(*commit), name).path;
  } catch (const InputError&) {
    return std::nullopt;  // The hub's full list gives the file, or the better message.
  }
  if (name.tag.empty()) notify(hooks, fmt::format("Using {} from the cache.", chosen));
  return cache.snapshot(*commit) / chosen;
}

// "model" and "folder/model" are also what a mistyped path looks like.
bool may_be_path(const ModelName& name) {
  const fs::path parent = fs::path(name.repository).parent_path();
  std::error_code unreadable;
  return name.text() == name.repository && (parent.empty() || fs::is_directory(parent, unreadable));
}

RemoteRepository look_up(const ModelName& name, const HubSettings& settings) {
  try {
    if (settings.offline) {
      throw InputError(
          "The cache {} has no whole copy of {}, and HF_HUB_OFFLINE is set; unset it to download the "
          "model.",
          settings.cache.string(), name.text());
    }
    return {settings, name};
  } catch (const InputError& error) {
    if (!may_be_path(name)) throw;
    std::string reason = error.what();
    reason.front() = static_cast<char>(std::tolower(reason.front()));
    throw InputError("There is no file or folder ./{}, and {}", name.repository, reason);
  }
}

fs::path resolve_hub_model(const ModelName& name, const HubSettings& settings, const ResolveHooks& hooks) {
  const CachedRepository cache(settings.cache, name.repository);
  if (!hooks.refresh || settings.offline) {
    if (const std::optional<fs::path> path = find_cached(name, cache, hooks)) {
      if (hooks.refresh) notify(hooks, "HF_HUB_OFFLINE is set, so the cached copy was not checked against the hub.");
      return *path;
    }
  }
  RemoteRepository remote = look_up(name, settings);
  try {
    return pull(name, remote, cache, hooks);
  } catch (const fs::filesystem_error& error) {
    throw InputError("Cannot write {} ({}); check its permissions and free space, or set HF_HOME to another folder.",
                     error.path1().string(), error.code().message());
  }
}

[[noreturn]] void refuse_name(std::string_view model) {
  constexpr std::size_t kMostShown = 300;
  const std::string shown = fmt::format("{:?}", model.substr(0, kMostShown));
  if (model.find("://") != model.npos) {
    throw InputError("{} is a URL; name the model as org/name, and set HF_ENDPOINT for another hub.", shown);
  }
  if (model.find_first_of("@:") != model.npos && model.find_first_of("/.~") != 0) {
    throw InputError("{} is neither a path that exists nor a model's name; write it as org/name[@REVISION][:TAG].",
                     shown);
  }
  throw InputError("There is no file or folder {}; check the path.", shown);
}

}  // namespace

ResolvedModel resolve_model(std::string_view model, const HubSettings& settings, const ResolveHooks& hooks) {
  const std::optional<ModelName> name = ModelName::parse(model);
  std::error_code failure;
  const bool exists = fs::exists(model, failure);
  if (!exists && name) return {.name = std::string(model), .path = resolve_hub_model(*name, settings, hooks)};
  try {
    if (exists) return resolve_local_model(model);
  } catch (const fs::filesystem_error& error) {
    failure = error.code();
  }
  if (!failure || failure == std::errc::filename_too_long) refuse_name(model);
  throw InputError("Cannot read {} ({}); check the path and its permissions.", without_controls(model),
                   failure.message());
}

std::vector<CachedModel> list_models(const HubSettings& settings) {
  std::vector<CachedModel> models;
  for (const std::string& repository : CachedRepository::all(settings.cache)) {
    const CachedRepository cache(settings.cache, repository);
    for (const std::string& commit : cache.commits()) {
      ModelName name{.repository = repository, .revision = cache.revision_of(commit)};
      if (const std::optional<FileList> files = cache.whole_safetensors(commit)) {
        std::uint64_t bytes = 0;
        for (const auto& [path, file] : *files) bytes += file.bytes;
        models.push_back({name.text(), commit, "safetensors", bytes, cache.snapshot(commit)});
      }
      for (const GgufEntry& entry : gguf_entries(cache.files(commit))) {
        if (!entry.readable()) continue;
        name.tag = entry.tag;
        models.push_back({name.text(), commit, "gguf", entry.bytes, cache.snapshot(commit) / entry.path});
      }
    }
  }
  std::ranges::sort(models, {}, &CachedModel::name);
  return models;
}

}  // namespace assay
