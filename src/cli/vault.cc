// `assay vault`. Only `import` makes a vault.
#include "certify/vault.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <nlohmann/json.hpp>

#include "base/display.h"
#include "base/error.h"
#include "cli/commands.h"
#include "cli/vault_entries.h"

namespace assay {
namespace {

void check_usage(const VaultOptions& options) {
  const std::string& action = options.action;
  if (action == "import" && options.subject.empty()) {
    throw InputError("`assay vault import` needs a trace; name a file that `assay record` wrote.");
  }
  if (action != "list" && options.subject.empty()) {
    throw InputError("`assay vault {}` needs an id or a model's name; `assay vault list` shows them.", action);
  }
  if (action == "export" && options.output.empty()) {
    throw InputError("`assay vault export` needs a file to write; add -o FILE.");
  }
  if (action != "export" && !options.output.empty()) {
    throw InputError("`assay vault {}` takes one subject and writes no file; drop {}.", action,
                     on_one_line(options.output));
  }
}

std::string place_of(const VaultOptions& options) {
  const auto folder = Vault::locate(options.vault);
  return folder ? "the vault in " + on_one_line(folder->string()) : "the vault";
}

std::string choices(const VaultEntries& entries) {
  constexpr std::size_t kMost = 8;
  std::vector<std::string> phrases;
  phrases.reserve(entries.size());
  for (const StoredReference& each : entries.references) phrases.push_back(entry_phrase(each));
  for (const StoredVerdict& each : entries.verdicts) phrases.push_back(entry_phrase(each));
  if (phrases.size() > kMost) {
    phrases.resize(kMost);
    phrases.push_back(fmt::format("or one of {} more from `assay vault list`", entries.size() - kMost));
  }
  return fmt::format("{}", fmt::join(phrases, ", "));
}

// The one entry that the subject means.
VaultEntries choose(const VaultEntries& all, const VaultOptions& options) {
  const std::string subject = on_one_line(options.subject);
  VaultEntries found = all.named(options.subject);
  if (found.size() == 0) {
    throw InputError("Nothing in {} has the id or name {}; `assay vault list` shows what it holds.", place_of(options),
                     subject);
  }
  if (options.action == "export") {
    if (found.references.empty()) {
      throw InputError("{} names a verdict, and only references are exported; `assay vault show ID --json` prints one.",
                       subject);
    }
    found.verdicts.clear();
  }
  if (found.size() > 1) throw InputError("{} is ambiguous; give the id of {}.", subject, choices(found));
  return found;
}

int answer(const VaultOptions& options, const Json& json, const std::string& line) {
  fmt::print("{}\n", options.json ? to_json_text(json) : line);
  return 0;
}

int list_entries(const VaultEntries& all, const VaultOptions& options) {
  const VaultEntries entries = options.subject.empty() ? all : all.named(options.subject);
  if (options.json) {
    Json report{{"references", Json::array()}, {"verdicts", Json::array()}};
    for (const StoredReference& each : entries.references) report["references"].push_back(entry_json(each));
    for (const StoredVerdict& each : entries.verdicts) report["verdicts"].push_back(entry_json(each));
    fmt::print("{}\n", to_json_text(report));
  } else if (entries.size() == 0) {
    fmt::print(stderr, "Nothing{} in {}; `assay certify MODEL` adds to it.\n",
               options.subject.empty() ? "" : " for " + on_one_line(options.subject), place_of(options));
  } else {
    fmt::print("{}", entry_tables(entries));
  }
  return 0;
}

// A line for each plain value of the object `fields`.
std::string field_lines(const Json& fields, const std::string& prefix = "") {
  std::string text;
  for (const auto& [name, value] : fields.items()) {
    if (value.is_structured() || value.is_null()) continue;
    text += on_one_line(fmt::format("{:<24} {}", prefix + name,
                                    value.is_string() ? value.get<std::string>() : to_json_text(value))) +
            "\n";
  }
  return text;
}

int show_reference(const StoredReference& reference, const VaultOptions& options) {
  const Trace trace(reference.path);
  Json entry = entry_json(reference);
  entry["family"] = trace.context().family;
  entry["kv_type"] = trace.context().kv_type;
  entry["version"] = trace.context().version;
  std::string text = field_lines(entry);
  Json& probes = entry["probes"] = Json::array();
  for (const Probe& probe : trace.probes()) {
    probes.push_back({{"name", probe.name}, {"tokens", probe.tokens.size()}});
    text += field_lines({{"probe", fmt::format("{}, {} tokens", probe.name, probe.tokens.size())}});
  }
  text.pop_back();
  return answer(options, entry, text);
}

int show_verdict(const Vault& vault, const StoredVerdict& verdict, const VaultOptions& options) {
  const Json report = Json::parse(vault.report_of(verdict), nullptr, false);
  if (!report.is_object()) throw InputError("The report of verdict {} is damaged; remove it.", verdict.id);
  const std::optional<StoredVerdict> in_force = vault.verdict_for(verdict.key);
  Json entry = entry_json(verdict);
  entry["in_force"] = in_force && in_force->id == verdict.id;
  std::string text = field_lines(entry);
  text += field_lines({{"backend", report.value("backend", Json())}, {"compared", report.value("compared", Json())}});
  text += field_lines(report.value("reference", Json()), "reference ");
  text += field_lines(report.value("first_failure", Json()), "failure ");
  text.pop_back();
  entry["report"] = report;
  return answer(options, entry, text);
}

int import_trace(const VaultOptions& options) {
  const Trace trace(options.subject);
  const auto [reference, is_new] = Vault(options.vault).import_reference(trace);
  Json entry = entry_json(reference);
  entry["new"] = is_new;
  return answer(options, entry,
                fmt::format("{} {}.", is_new ? "Imported" : "The vault already has", entry_phrase(reference)));
}

int export_trace(const Vault& vault, const StoredReference& reference, const VaultOptions& options) {
  vault.export_reference(reference, options.output, options.force);
  Json entry = entry_json(reference);
  entry["output"] = options.output;
  return answer(options, entry, fmt::format("Wrote {} to {}.", entry_phrase(reference), on_one_line(options.output)));
}

template <class Entry>
int remove_entry(Vault& vault, const Entry& entry, const VaultOptions& options) {
  // A mere likeness of names must not cost the user a reference.
  if (options.subject != entry.model && options.subject != std::to_string(entry.id)) {
    throw InputError("Nothing has exactly the name {}; to remove {}, give its id.", on_one_line(options.subject),
                     entry_phrase(entry));
  }
  vault.remove(entry);
  return answer(options, entry_json(entry), fmt::format("Removed {}.", entry_phrase(entry)));
}

}  // namespace

int vault(const VaultOptions& options) {
  check_usage(options);
  if (options.action == "import") return import_trace(options);

  const std::unique_ptr<Vault> vault = Vault::open_existing(options.vault);
  const VaultEntries all = vault ? VaultEntries{vault->references(), vault->verdicts()} : VaultEntries{};
  if (options.action == "list") return list_entries(all, options);

  const auto [references, verdicts] = choose(all, options);
  if (options.action == "export") return export_trace(*vault, references.front(), options);
  if (options.action == "remove") {
    return references.empty() ? remove_entry(*vault, verdicts.front(), options)
                              : remove_entry(*vault, references.front(), options);
  }
  return references.empty() ? show_verdict(*vault, verdicts.front(), options)
                            : show_reference(references.front(), options);
}

}  // namespace assay
