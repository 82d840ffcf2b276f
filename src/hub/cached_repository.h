// One repository's folder in the Hugging Face cache, laid out as huggingface_hub does:
//
//   models--ORG--NAME/blobs/HASH             content
//   models--ORG--NAME/snapshots/COMMIT/PATH  a relative link to a blob
//   models--ORG--NAME/refs/REVISION          a commit
//   models--ORG--NAME/trees/COMMIT.json      a commit's files, which only huggingface_hub writes
//   .locks/models--ORG--NAME/HASH.lock       held while a blob is written
//
// Reading never writes, so a cache may be mounted read-only.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "hub/model_files.h"

namespace assay {

class CachedRepository {
 public:
  CachedRepository(const std::filesystem::path& cache, const std::string& repository);

  // The names of the model repositories in a cache.
  static std::vector<std::string> all(const std::filesystem::path& cache);

  std::filesystem::path blobs() const { return folder_ / "blobs"; }
  std::filesystem::path lock_file(const std::string& hash) const { return locks_ / (hash + ".lock"); }
  std::filesystem::path snapshot(const std::string& commit) const { return folder_ / "snapshots" / commit; }

  std::vector<std::string> commits() const;
  std::optional<std::string> commit_of(const std::string& revision) const;
  // "main" if that leads to `commit`, else another ref that does, else the commit.
  std::string revision_of(const std::string& commit) const;
  void set_commit(const std::string& revision, const std::string& commit) const;

  // Without hashes, and without links that lead nowhere.
  FileList files(const std::string& commit) const;

  // The files of a snapshot's safetensors model, or nothing unless it is whole: config.json, tokenizer.json, all the
  // weights, and each optional file that the commit is known to have.
  std::optional<FileList> whole_safetensors(const std::string& commit) const;

 private:
  bool lacks_known_file(const std::string& commit, const FileList& present) const;

  std::filesystem::path folder_;
  std::filesystem::path locks_;
};

}  // namespace assay
