#include "cli/vault_entries.h"

#include <fmt/format.h>

#include <algorithm>
#include <functional>
#include <nlohmann/json.hpp>

#include "base/display.h"
#include "certify/vault_names.h"

namespace assay {
namespace {

using Row = std::vector<std::string>;

VaultEntries those(VaultEntries entries, const std::function<bool(const VaultEntry&)>& keep) {
  std::erase_if(entries.references, std::not_fn(keep));
  std::erase_if(entries.verdicts, std::not_fn(keep));
  return entries;
}

// The last column, which is the model's name, is not padded: one long name then widens no other row.
std::string table(const std::vector<Row>& rows) {
  std::vector<std::size_t> widths(rows.front().size() - 1);
  for (const Row& row : rows) {
    for (std::size_t column = 0; column < widths.size(); ++column) {
      widths[column] = std::max(widths[column], on_one_line(row[column]).size());
    }
  }
  std::string text;
  for (const Row& row : rows) {
    for (std::size_t column = 0; column < widths.size(); ++column) {
      text += fmt::format("{:<{}}  ", on_one_line(row[column]), widths[column]);
    }
    text += on_one_line(row.back()) + "\n";
  }
  return text;
}

std::string day_of(const VaultEntry& entry) { return entry.added.substr(0, entry.added.find('T')); }

}  // namespace

VaultEntries VaultEntries::named(const std::string& subject) const {
  VaultEntries found = those(*this, [&](const VaultEntry& each) { return std::to_string(each.id) == subject; });
  if (found.size() == 0) found = those(*this, [&](const VaultEntry& each) { return each.model == subject; });
  if (found.size() > 0) return found;
  const std::string plain = plain_model_name(subject);
  return those(*this, [&](const VaultEntry& each) { return plain_model_name(each.model) == plain; });
}

Json entry_json(const StoredReference& reference) {
  Json entry{{"id", reference.id}, {"kind", "reference"}, {"model", reference.model}, {"added", reference.added}};
  entry["shape"] = reference.shape;
  entry["weight_format"] = reference.weight_format;
  entry["computed_by"] = reference.computed_by;
  entry["source"] = reference.source;
  entry["digest"] = reference.digest;
  entry["bytes"] = reference.bytes;
  entry["path"] = reference.path.string();
  return entry;
}

Json entry_json(const StoredVerdict& verdict) {
  Json entry{{"id", verdict.id}, {"kind", "verdict"}, {"model", verdict.model}, {"added", verdict.added}};
  entry["verdict"] = name_of(verdict.verdict);
  entry["weight_format"] = verdict.weight_format;
  entry["kv_type"] = verdict.kv_type;
  entry["fingerprint"] = verdict.key.fingerprint;
  entry["tokenizer"] = verdict.key.tokenizer;
  entry["chat_template"] = verdict.key.chat_template;
  return entry;
}

std::string entry_phrase(const StoredReference& reference) {
  return on_one_line(fmt::format("reference {} ({}, {}, by {})", reference.id, reference.model, reference.weight_format,
                                 reference.computed_by));
}

std::string entry_phrase(const StoredVerdict& verdict) {
  return on_one_line(fmt::format("verdict {} ({}, {}, {})", verdict.id, verdict.model, verdict.weight_format,
                                 name_of(verdict.verdict)));
}

std::string entry_tables(const VaultEntries& entries) {
  std::vector<Row> references{{"ID", "ADDED", "REFERENCE BY", "WEIGHTS", "SIZE", "MODEL"}};
  for (const StoredReference& each : entries.references) {
    references.push_back({std::to_string(each.id), day_of(each), each.computed_by, each.weight_format,
                          display_bytes(each.bytes), each.model});
  }
  std::vector<Row> verdicts{{"ID", "ADDED", "VERDICT", "WEIGHTS", "KV", "MODEL"}};
  for (const StoredVerdict& each : entries.verdicts) {
    verdicts.push_back({std::to_string(each.id), day_of(each), std::string(name_of(each.verdict)), each.weight_format,
                        each.kv_type, each.model});
  }
  std::string text;
  for (const std::vector<Row>& rows : {references, verdicts}) {
    if (rows.size() > 1) text += (text.empty() ? "" : "\n") + table(rows);
  }
  return text;
}

}  // namespace assay
