// The references and verdicts that a user keeps: a SQLite database, with the traces in files beside it. Any number of
// processes may share a vault, and any of them may die at any moment. One object is for one thread. docs/vault.md has
// the layout.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "certify/certificate.h"

namespace assay {

inline constexpr int kVaultVersion = 1;

// What a verdict is about. Each is a digest.
struct VerdictKey {
  std::string fingerprint;
  std::string tokenizer;
  std::string chat_template;
};

// References and verdicts take their ids from one rising sequence, so an id never means a second thing.
struct VaultEntry {
  std::int64_t id;
  std::string model;
  std::string added;  // Such as "2026-01-31T09:30:00Z".
};

struct StoredReference : VaultEntry {
  std::string shape;  // `ModelShape::text`.
  std::string weight_format;
  std::string computed_by;
  std::string source;
  std::string digest;  // Of the trace's bytes.
  std::uint64_t bytes;
  std::filesystem::path path;
};

struct StoredVerdict : VaultEntry {
  VerdictKey key;
  Verdict verdict;
  std::string weight_format;
  std::string kv_type;
};

class Vault {
 public:
  // Makes the vault if there is none. An empty `folder` is the usual one. Throws `InputError`, as all below do.
  explicit Vault(const std::filesystem::path& folder);
  ~Vault();

  // Null where there is no vault. Makes nothing, and needs no right to write.
  static std::unique_ptr<Vault> open_existing(const std::filesystem::path& folder);

  // `folder`, or if that is empty, the usual one. Nothing for a user without a home.
  static std::optional<std::filesystem::path> locate(const std::filesystem::path& folder);

  // The trace that a model of this name and shape is best held to. `source` is its `Fingerprint::source`.
  std::optional<std::filesystem::path> best_reference(const std::string& model, const ModelShape& shape,
                                                      const std::string& source) const;

  // Calls `write` with a path in the vault, then takes the trace that it wrote there, and gives where that now lies.
  std::filesystem::path add_reference(const std::function<void(const std::filesystem::path&)>& write);

  struct Import {
    StoredReference reference;
    bool is_new;  // If not, the vault had these bytes, and its copy of them is now fresh.
  };
  Import import_reference(const Trace& trace);

  // Writes nothing if the vault's copy has changed since it was added.
  void export_reference(const StoredReference& reference, const std::filesystem::path& to, bool replace) const;

  void add_verdict(const VerdictKey& key, const Certificate& certificate);

  // The verdict in force: the newest that is not `self_consistent`, else the newest.
  std::optional<StoredVerdict> verdict_for(const VerdictKey& key) const;

  // Under exactly this name, and any key.
  std::optional<StoredVerdict> newest_verdict(const std::string& model) const;

  // What `report_json` gave.
  std::string report_of(const StoredVerdict& verdict) const;

  // Oldest first.
  std::vector<StoredReference> references() const;
  std::vector<StoredVerdict> verdicts() const;

  void remove(const VaultEntry& entry);

 private:
  struct Parts;
  explicit Vault(std::unique_ptr<Parts> parts);

  std::unique_ptr<Parts> parts_;
};

}  // namespace assay
