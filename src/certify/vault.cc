#include "certify/vault.h"

#include <cstdlib>
#include <tuple>

#include "base/error.h"
#include "certify/report.h"
#include "certify/vault_database.h"
#include "certify/vault_files.h"
#include "certify/vault_names.h"

namespace assay {
namespace {

namespace fs = std::filesystem;
using Values = std::vector<VaultDatabase::Value>;

constexpr const char* kDatabaseName = "vault.sqlite";

// Absolute, so that SQLite does not take a folder such as "file:x" for a URI.
fs::path database_path(const fs::path& folder) { return fs::absolute(folder) / kDatabaseName; }

fs::path made_folder(const fs::path& asked) {
  const std::optional<fs::path> folder = Vault::locate(asked);
  if (!folder) throw InputError("Neither HOME nor XDG_DATA_HOME names a place for the vault; give --vault DIR.");
  std::error_code error;
  fs::create_directories(*folder, error);
  if (error) {
    throw InputError("Cannot make a vault in {} ({}); give --vault a folder that can be written.", folder->string(),
                     error.message());
  }
  return *folder;
}

Verdict verdict_named(std::string_view name) {
  for (const Verdict verdict : {Verdict::certified, Verdict::self_consistent}) {
    if (name == name_of(verdict)) return verdict;
  }
  return Verdict::failed;
}

InputError damaged(const StoredReference& reference) {
  return InputError("The trace of reference {}, {}, is missing or has changed; import it again, or remove it.",
                    reference.id, reference.path.string());
}

VaultEntry entry_of(const VaultDatabase::Row& row) { return {std::stoll(row[0]), row[1], row[2]}; }

template <class Entry>
std::optional<Entry> first_of(const std::vector<Entry>& entries) {
  return entries.empty() ? std::nullopt : std::optional(entries.front());
}

}  // namespace

struct Vault::Parts {
  Parts(const fs::path& place, bool create) : folder(fs::absolute(place)), database(database_path(place), create) {}

  std::vector<StoredReference> references(const std::string& clauses, const Values& values = {}) const {
    std::vector<StoredReference> found;
    for (const auto& row : database.run("SELECT id, model, added, shape, weight_format, computed_by, source, digest, "
                                        "bytes, file FROM traces JOIN entries USING (id) " +
                                            clauses,
                                        values)) {
      found.push_back({entry_of(row), row[3], row[4], row[5], row[6], row[7],
                       std::strtoull(row[8].c_str(), nullptr, 10), trace_path(folder, row[9])});
    }
    return found;
  }

  std::vector<StoredVerdict> verdicts(const std::string& clauses, const Values& values = {}) const {
    std::vector<StoredVerdict> found;
    for (const auto& row : database.run("SELECT id, model, added, fingerprint, tokenizer, chat_template, verdict, "
                                        "weight_format, kv_type FROM verdicts JOIN entries USING (id) " +
                                            clauses,
                                        values)) {
      found.push_back({entry_of(row), {row[3], row[4], row[5]}, verdict_named(row[6]), row[7], row[8]});
    }
    return found;
  }

  TraceChange change(const std::string& name) const {
    return {folder, name, [this](const std::string& file) { return !references("WHERE file = ?", {file}).empty(); }};
  }

  Import add_reference(const std::function<void(const fs::path&)>& write) {
    const std::string name = new_trace_name();
    const TraceChange adding = change(name);
    write(adding.draft());
    const TraceContext context = Trace(adding.draft()).context();
    const std::string digest = file_digest(adding.draft());
    const auto bytes = static_cast<std::int64_t>(fs::file_size(adding.draft()));

    Import result{};
    database.write([&] {
      result.is_new = references("WHERE digest = ?", {digest}).empty();
      if (result.is_new) {
        database.run("INSERT INTO entries (model) VALUES (?)", {context.model});
        database.run(
            "INSERT INTO traces VALUES (last_insert_rowid(), ?, ?, ?, ?, ?, ?, ?)",
            {context.shape.text(), context.weight_format, context.computed_by, context.source, digest, bytes, name});
      }
      result.reference = references("WHERE digest = ?", {digest}).at(0);
      adding.install(result.reference.path.stem());
    });
    return result;
  }

  fs::path folder;
  VaultDatabase database;
};

Vault::Vault(const fs::path& folder) : parts_(std::make_unique<Parts>(made_folder(folder), true)) {}
Vault::Vault(std::unique_ptr<Parts> parts) : parts_(std::move(parts)) {}
Vault::~Vault() = default;

std::unique_ptr<Vault> Vault::open_existing(const fs::path& folder) {
  const std::optional<fs::path> place = locate(folder);
  if (!place) return nullptr;
  std::error_code error;
  if (!folder.empty() && fs::exists(folder, error) && !fs::is_directory(folder, error)) {
    throw InputError("{} is a file; give --vault the folder that holds {}.", folder.string(), kDatabaseName);
  }
  // Any other failure is SQLite's to report.
  if (!fs::exists(database_path(*place), error) && !error) return nullptr;
  auto parts = std::make_unique<Parts>(*place, false);
  return parts->database.has_schema() ? std::unique_ptr<Vault>(new Vault(std::move(parts))) : nullptr;
}

std::optional<fs::path> Vault::locate(const fs::path& folder) {
  if (!folder.empty()) return folder;
  // The XDG specification has a relative path ignored.
  if (const char* data = std::getenv("XDG_DATA_HOME"); data != nullptr && *data == '/') return fs::path(data) / "assay";
  if (const char* home = std::getenv("HOME"); home != nullptr && *home != '\0') {
    return fs::path(home) / ".local" / "share" / "assay";
  }
  return std::nullopt;
}

std::optional<fs::path> Vault::best_reference(const std::string& model, const ModelShape& shape,
                                              const std::string& source) const {
  const auto same_source = [&](const StoredReference& each) { return !source.empty() && each.source == source; };
  const auto same_name = [name = plain_model_name(model)](const StoredReference& each) {
    return plain_model_name(each.model) == name;
  };
  // Two models may share their matrices and differ in a constant, as a long-context variant does.
  const auto rank = [&](const StoredReference& each) {
    return std::tuple(each.computed_by != "assay", same_source(each), same_name(each), each.id);
  };
  std::optional<StoredReference> best;
  for (const StoredReference& each : parts_->references("WHERE shape = ?", {shape.text()})) {
    // Another source is no bar: it is how a model looks that was damaged after its reference was recorded.
    if (!same_source(each) && !same_name(each)) continue;
    if (fs::exists(each.path) && (!best || rank(each) > rank(*best))) best = each;
  }
  if (!best) return std::nullopt;
  if (file_digest(best->path) != best->digest) throw damaged(*best);  // Or the model would get the blame.
  return best->path;
}

fs::path Vault::add_reference(const std::function<void(const fs::path&)>& write) {
  return parts_->add_reference(write).reference.path;
}

Vault::Import Vault::import_reference(const Trace& trace) {
  return parts_->add_reference([&](const fs::path& draft) { copy_trace(trace.path(), draft, [](const auto&) {}); });
}

void Vault::export_reference(const StoredReference& reference, const fs::path& to, bool replace) const {
  const auto check_target = [&] {
    std::error_code error;
    if (!fs::exists(fs::symlink_status(to, error))) return;
    if (!fs::is_regular_file(to, error)) throw InputError("{} is not a regular file; name one.", to.string());
    if (fs::equivalent(to, parts_->database.path(), error) ||
        fs::equivalent(fs::absolute(to).parent_path(), reference.path.parent_path(), error)) {
      throw InputError("{} is a part of the vault; export to another file.", to.string());
    }
    if (!replace) throw InputError("{} exists; name another file, or add --force to replace it.", to.string());
  };
  check_target();
  if (!fs::exists(reference.path)) throw damaged(reference);
  copy_trace(reference.path, to, [&](const std::string& digest) {
    if (digest != reference.digest) throw damaged(reference);
    check_target();  // A long copy gives a file time to appear.
  });
}

void Vault::add_verdict(const VerdictKey& key, const Certificate& certificate) {
  const std::string report = report_json(certificate);
  VaultDatabase& database = parts_->database;
  database.write([&] {
    database.run("INSERT INTO entries (model) VALUES (?)", {certificate.model});
    database.run("INSERT INTO verdicts VALUES (last_insert_rowid(), ?, ?, ?, ?, ?, ?, ?)",
                 {key.fingerprint, key.tokenizer, key.chat_template, std::string(name_of(certificate.verdict)),
                  certificate.weight_format, certificate.kv_type, report});
  });
}

std::optional<StoredVerdict> Vault::verdict_for(const VerdictKey& key) const {
  return first_of(
      parts_->verdicts("WHERE fingerprint = ? AND tokenizer = ? AND chat_template = ? "
                       "ORDER BY verdict = 'self-consistent', id DESC LIMIT 1",
                       {key.fingerprint, key.tokenizer, key.chat_template}));
}

std::optional<StoredVerdict> Vault::newest_verdict(const std::string& model) const {
  return first_of(parts_->verdicts("WHERE model = ? ORDER BY id DESC LIMIT 1", {model}));
}

std::string Vault::report_of(const StoredVerdict& verdict) const {
  const auto rows = parts_->database.run("SELECT report FROM verdicts WHERE id = ?", {verdict.id});
  if (rows.empty()) throw InputError("Verdict {} has been removed; `assay vault list` shows the rest.", verdict.id);
  return rows[0][0];
}

std::vector<StoredReference> Vault::references() const { return parts_->references("ORDER BY id"); }
std::vector<StoredVerdict> Vault::verdicts() const { return parts_->verdicts("ORDER BY id"); }

void Vault::remove(const VaultEntry& entry) {
  VaultDatabase& database = parts_->database;
  const auto remove_row = [&] {
    database.write([&] { database.run("DELETE FROM entries WHERE id = ?", {entry.id}); });
  };
  const std::optional<StoredReference> reference = first_of(parts_->references("WHERE id = ?", {entry.id}));
  if (!reference) return remove_row();
  const TraceChange removing = parts_->change(reference->path.stem());
  remove_row();
}

}  // namespace assay
