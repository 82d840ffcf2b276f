// The references and verdicts that a user keeps: a SQLite database, with the traces in files beside it.
#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "certify/certificate.h"

namespace assay {

// What a verdict is about. Each is a digest.
struct VerdictKey {
  std::string fingerprint;
  std::string tokenizer;
  std::string chat_template;
};

class Vault {
 public:
  // Makes the vault if there is none. An empty `folder` is the usual one. Throws `InputError`, as all below do.
  explicit Vault(const std::filesystem::path& folder);
  ~Vault();

  // The trace that a model of this name and shape is best held to. `source` is its `Fingerprint::source`.
  std::optional<std::filesystem::path> best_reference(const std::string& model, const ModelShape& shape,
                                                      const std::string& source) const;

  // Calls `write` with a path in the vault, then takes the trace that it wrote there, and gives where that now lies.
  std::filesystem::path add_reference(const std::function<void(const std::filesystem::path&)>& write);

  void add_verdict(const VerdictKey& key, const Certificate& certificate);

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace assay
