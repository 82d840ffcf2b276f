#include "runlog/formats/dict_lines.h"

#include <algorithm>

#include "runlog/text.h"

namespace assay::runlog {

bool DictLines::read_first_object(std::string_view line) {
  const std::size_t start = line.find('{');
  if (start == std::string_view::npos) return false;
  if (trimmed(line.substr(0, start)) == "[") return false;  // The first of a list is not the line's row.
  if (start > 0) console_.read_bar(line.substr(0, start));
  return read_object(line.substr(start));
}

bool DictLines::read_rest(std::string_view line) {
  // A writer that died in the middle of a line, and was started again, appends its next row to that line.
  const std::size_t first = line.find('{');
  const std::size_t last = line.rfind('{');
  if (last != first && !dict_.parse(line.substr(first)) && read_object(line.substr(last))) return true;
  console_.read_failure(line);
  return console_.read_bar(line);
}

Format DictLines::format_of_object() const {
  if (dict_.single_quoted()) return Format::kTrainerConsole;
  return dict_.has("current_steps") ? Format::kLlamaFactory : Format::kJsonLines;
}

bool DictLines::read_object(std::string_view text) {
  if (!dict_.parse(text)) return false;
  Run& run = builder_.run();
  const Format format = run.rows.empty() ? format_of_object() : run.format;
  if (dict_.single_quoted() != (format == Format::kTrainerConsole)) return false;
  dict_.fill(entry_, builder_, format);

  const bool has_loss = entry_.has(Role::kLoss) || entry_.has(Role::kValidationLoss);
  // Scripts print their settings as Python dicts, so a place alone does not begin a log of those.
  const bool may_be_settings = format == Format::kTrainerConsole && run.rows.empty();
  const bool has_metric = has_loss || entry_.closing || entry_.has(Role::kAccuracy) ||
                          entry_.has(Role::kValidationAccuracy) ||
                          (entry_.has_place() && !entry_.metrics.empty() && !may_be_settings);
  if (has_metric || (entry_.has_place() && (format == Format::kLlamaFactory || !run.rows.empty()))) {
    run.format = format;
    builder_.add(entry_);
    if (format == Format::kTrainerConsole) console_.note_row(entry_);
    // LLaMA-Factory closes with a row that has no loss, also when it stops early.
    if (format == Format::kLlamaFactory && !has_loss && entry_.epoch && run.rows.size() > 1 && !entry_.facts.status) {
      run.facts.status = Status::kCompleted;
    }
    return true;
  }

  // What is left may describe the run. A data set can have a `model` or a `status` too, beside keys of its own.
  const auto meaning = [&](const Dict::Member& member) -> const Meaning& {
    return builder_.column(member.key).meaning;
  };
  const auto describes = [&](const Meaning& each) {
    return each.is_fact() && (each.field != Field::kStatus || entry_.facts.status);
  };
  if (std::ranges::none_of(dict_.members(), describes, meaning)) return false;
  const bool all_known = std::ranges::count(dict_.members(), Field::kMetric,
                                            [&](const Dict::Member& member) { return meaning(member).field; }) == 0;
  if (all_known || dict_.has("total_steps") || dict_.has("total_epochs")) run.format = format;
  entry_.metrics.clear();
  if (!entry_.facts.status) {
    entry_.step.reset();
    entry_.epoch.reset();
  }
  builder_.add(entry_);
  return true;
}

}  // namespace assay::runlog
