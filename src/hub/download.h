// Brings files from the hub into the cache. A blob gets its name only after its hash is checked and its bytes are on
// the disk, and any number of processes may ask for it at once.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "hub/cached_repository.h"
#include "hub/hub.h"
#include "hub/remote_repository.h"

namespace assay {

class Downloader {
 public:
  Downloader(RemoteRepository& remote, const CachedRepository& cache, const ResolveHooks& hooks)
      : remote_(remote), cache_(cache), hooks_(hooks) {}

  // Returns the listed file's place in the snapshot. A cached copy is kept only if its hash is right.
  std::filesystem::path fetch(const std::string& path);

  // Throws `InputError` unless the disk can hold what is still missing of these listed files.
  void require_space(const std::vector<std::string>& paths) const;

  void notify(const std::string& notice) const;

 private:
  const FileEntry& listed(const std::string& path) const;
  void download(const std::string& path, const std::filesystem::path& blob);

  RemoteRepository& remote_;
  const CachedRepository& cache_;
  const ResolveHooks& hooks_;
};

}  // namespace assay
