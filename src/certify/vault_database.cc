#include "certify/vault_database.h"

#include <SQLiteCpp/SQLiteCpp.h>
#include <sqlite3.h>

#include "base/error.h"
#include "certify/vault.h"

namespace assay {
namespace {

constexpr int kApplicationId = 0x41535359;  // "ASSY".
constexpr int kPatienceMs = 30'000;

constexpr const char* kSchema = R"(
CREATE TABLE entries (
  id INTEGER PRIMARY KEY AUTOINCREMENT,
  model TEXT NOT NULL,
  added TEXT NOT NULL DEFAULT (strftime('%Y-%m-%dT%H:%M:%SZ', 'now'))
) STRICT;
CREATE TABLE traces (
  id INTEGER PRIMARY KEY REFERENCES entries ON DELETE CASCADE,
  shape TEXT NOT NULL,
  weight_format TEXT NOT NULL,
  computed_by TEXT NOT NULL,
  source TEXT NOT NULL,
  digest TEXT NOT NULL UNIQUE,
  bytes INTEGER NOT NULL,
  file TEXT NOT NULL UNIQUE
) STRICT;
CREATE TABLE verdicts (
  id INTEGER PRIMARY KEY REFERENCES entries ON DELETE CASCADE,
  fingerprint TEXT NOT NULL,
  tokenizer TEXT NOT NULL,
  chat_template TEXT NOT NULL,
  verdict TEXT NOT NULL CHECK (verdict IN ('certified', 'self-consistent', 'failed')),
  weight_format TEXT NOT NULL,
  kv_type TEXT NOT NULL,
  report TEXT NOT NULL
) STRICT;
CREATE INDEX verdicts_by_key ON verdicts (fingerprint, tokenizer, chat_template);
)";

InputError not_a_vault(const std::filesystem::path& path) {
  return InputError("{} is not a vault's database; move it away, or give --vault another folder.", path.string());
}

const char* mend_for(int code) {
  if (code == SQLITE_BUSY) return "try again when the program that holds it has finished";
  if (code == SQLITE_CORRUPT || code == SQLITE_ERROR) return "restore it, or move it away and import its traces again";
  return "check the folder's permissions and free space, or give --vault another";
}

}  // namespace

VaultDatabase::VaultDatabase(std::filesystem::path path, bool create) : path_(std::move(path)) {
  // A reader too asks to write, since it may have to roll back a dead writer's journal. SQLite settles for less.
  const int flags = SQLite::OPEN_READWRITE | (create ? SQLite::OPEN_CREATE : 0);
  guarded([&] { database_ = std::make_unique<SQLite::Database>(path_.c_str(), flags, kPatienceMs); });
  run("PRAGMA foreign_keys = ON");
  if (has_schema() || !create) return;
  write([&] {
    if (check_version()) return;  // Another process was quicker.
    database_->exec(fmt::format("{} PRAGMA application_id = {}; PRAGMA user_version = {};", kSchema, kApplicationId,
                                kVaultVersion));
  });
}

VaultDatabase::~VaultDatabase() = default;

bool VaultDatabase::has_schema() const {
  bool found = false;
  guarded([&] {
    const SQLite::Transaction reading(*database_);
    found = check_version();
  });
  return found;
}

// Within a transaction, so that the two numbers and the size are of one moment.
bool VaultDatabase::check_version() const {
  const int application = database_->execAndGet("PRAGMA application_id").getInt();
  const int version = database_->execAndGet("PRAGMA user_version").getInt();
  if (application == 0 && std::filesystem::file_size(path_) == 0) return false;
  if (application != kApplicationId || version < 1) throw not_a_vault(path_);
  if (version > kVaultVersion) {
    throw InputError(
        "{} is a vault of version {}, which is newer than this Assay's {}; update Assay, or give --vault another "
        "folder.",
        path_.string(), version, kVaultVersion);
  }
  return true;
}

std::vector<VaultDatabase::Row> VaultDatabase::run(const std::string& statement,
                                                   const std::vector<Value>& values) const {
  std::vector<Row> rows;
  guarded([&] {
    SQLite::Statement query(*database_, statement);
    int index = 0;
    for (const Value& value : values) std::visit([&](const auto& each) { query.bind(++index, each); }, value);
    while (query.executeStep()) {
      Row& row = rows.emplace_back();
      for (int column = 0; column < query.getColumnCount(); ++column)
        row.push_back(query.getColumn(column).getString());
    }
  });
  return rows;
}

void VaultDatabase::write(const std::function<void()>& change) {
  guarded([&] {
    SQLite::Transaction transaction(*database_, SQLite::TransactionBehavior::IMMEDIATE);
    check_version();  // A newer Assay may have upgraded the vault since it was opened.
    change();
    transaction.commit();
  });
}

void VaultDatabase::guarded(const std::function<void()>& work) const {
  try {
    work();
  } catch (const SQLite::Exception& error) {
    if (error.getErrorCode() == SQLITE_NOTADB) throw not_a_vault(path_);
    throw InputError("Cannot use the vault {} ({}); {}.", path_.string(), error.what(), mend_for(error.getErrorCode()));
  }
}

}  // namespace assay
