// A vault's SQLite file: its schema, the check of its version, and its failures as `InputError`.
// It keeps a rollback journal, not a write-ahead log, so that it is one file that a read-only mount can serve.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <string>
#include <variant>
#include <vector>

namespace SQLite {  // NOLINT(readability-identifier-naming)
class Database;
}

namespace assay {

class VaultDatabase {
 public:
  using Value = std::variant<std::int64_t, std::string>;
  using Row = std::vector<std::string>;

  // Refuses a file that is no vault or is from a newer version, and leaves it as it is.
  VaultDatabase(std::filesystem::path path, bool create);
  ~VaultDatabase();

  const std::filesystem::path& path() const { return path_; }

  // False for the empty file that is there until the vault's maker commits.
  bool has_schema() const;

  // Runs one statement, with `values` for its question marks.
  std::vector<Row> run(const std::string& statement, const std::vector<Value>& values = {}) const;

  // All that `change` does is kept, or none of it. Other writers wait.
  void write(const std::function<void()>& change);

 private:
  void guarded(const std::function<void()>& work) const;
  bool check_version() const;

  std::filesystem::path path_;
  std::unique_ptr<SQLite::Database> database_;
};

}  // namespace assay
