// One commit of a repository on the hub. It needs only the three routes that mirrors serve too (revision, tree and
// resolve), retries what may pass, and turns every refusal into an `InputError` with its mend.
#pragma once

#include <cstdint>
#include <string>

#include "base/json.h"
#include "hub/http.h"
#include "hub/model_files.h"
#include "hub/names.h"

namespace assay {

class RemoteRepository {
 public:
  // Asks the hub which commit the revision is, and for its files.
  RemoteRepository(HubSettings settings, ModelName name);

  const std::string& commit() const { return commit_; }
  const FileList& files() const { return files_; }

  // Gives `sink` a listed file from `first` to its end, never more than its listed size. A broken transfer goes on
  // from where it stopped.
  void read(const std::string& path, std::uint64_t first, const BodySink& sink);

  // The first `bytes` of a listed file, or all of a shorter one.
  std::string read_start(const std::string& path, std::uint64_t bytes);

 private:
  void get(const std::string& url, std::uint64_t first, std::uint64_t last, const BodySink& sink);
  Json get_json(const std::string& url);
  void list_files(const std::string& url);
  std::string file_url(const std::string& path) const;
  [[noreturn]] void fail(const HttpResult& result) const;
  [[noreturn]] void fail_as_no_hub() const;

  HubSettings settings_;
  ModelName name_;
  HttpClient http_;
  std::string commit_;
  FileList files_;
};

}  // namespace assay
