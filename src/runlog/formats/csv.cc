#include "runlog/formats/csv.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "runlog/text.h"

namespace assay::runlog {
namespace {

constexpr std::string_view kUsualSeparators = ",;\t|";

// Keras takes any separator, and writes it after "epoch".
std::string separators_to_try(std::string_view lower_line) {
  std::string separators(kUsualSeparators);
  if (lower_line.starts_with("epoch") && lower_line.size() > 5 && lower_line[5] != '_' &&
      (lower_line[5] < 'a' || lower_line[5] > 'z')) {
    separators += lower_line[5];
  }
  return separators + ' ';
}

bool mentions_training(std::string_view lower_line) {
  return std::ranges::any_of(std::initializer_list<std::string_view>{"epoch", "step", "iter", "loss"},
                             [&](std::string_view word) { return lower_line.find(word) != std::string_view::npos; });
}

// Whether the last cell of a line that has not ended is more likely the beginning of a number than the whole.
bool is_cut_short(std::string_view cell, const Meaning& meaning) {
  const bool is_loss = meaning.role == Role::kLoss || meaning.role == Role::kValidationLoss;
  return (cell.ends_with('.') && parse_number(cell)) || (is_loss && cell == "0");
}

}  // namespace

bool Csv::read(std::string_view line, std::size_t number, bool ended) {
  if (line.find_first_not_of(",;\t \"") == std::string_view::npos) return true;
  if (!columns_.empty() && read_row(line, number, ended)) return true;
  const std::string lower = lower_case(trimmed(line));
  return mentions_training(lower) && std::ranges::any_of(separators_to_try(lower), [&](char separator) {
           return read_header(line, number, separator);
         });
}

bool Csv::read_header(std::string_view line, std::size_t number, char separator) {
  constexpr std::size_t kMostWords = 64;
  const bool usual = kUsualSeparators.find(separator) != std::string_view::npos;
  split_cells(line, separator, cells_);
  if (cells_.size() < 2 || cells_.size() > (usual ? RunBuilder::kMostColumns : kMostWords)) return false;
  std::size_t places = 0;
  std::size_t roles = 0;
  for (const std::string_view cell : cells_) {
    if (parse_number(cell) || cell.find('{') != std::string_view::npos) return false;
    const Meaning meaning = meaning_of(cell);
    places += meaning.is_place();
    roles += meaning.role.has_value();
  }
  // Any sentence splits at its spaces, so it takes a row to prove such a header, and it never displaces a proven one.
  const bool plain = usual && places > 0 && roles > 0;
  if (has_rows_ ? !plain && excerpt(line) != header_.text : places == 0 && roles < 2) return false;
  if (!has_rows_ && !usual && builder_.run().format == format_) return false;

  if (!has_rows_) forget_header();
  // A name that an earlier header spelled otherwise is the same metric.
  const std::vector<Column*> earlier = std::exchange(columns_, {});
  for (const std::string_view cell : cells_) {
    Column& column = builder_.column(cell);
    const auto same = std::ranges::find_if(
        earlier, [&](const Column* old) { return !column.series && old->meaning.key == column.meaning.key; });
    columns_.push_back(same == earlier.end() ? &column : *same);
  }
  separator_ = separator;
  has_place_ = places > 0;
  header_ = {number, excerpt(line)};
  if (!has_rows_) format_ = format_of_header();
  if (plain) builder_.run().format = format_;
  return true;
}

void Csv::forget_header() {
  if (!columns_.empty()) builder_.skip(header_.number, header_.text);
  columns_.clear();
}

Format Csv::format_of_header() const {
  const auto has = [&](std::string_view key) {
    return std::ranges::any_of(columns_, [&](const Column* column) { return column->meaning.key == key; });
  };
  if (!has("epoch")) return Format::kCsv;
  if (has("step")) return Format::kLightning;
  if (has("lr_pg0") || has("x_lr0") || has("train_box_loss")) return Format::kUltralytics;
  return has("loss") && !has("batch") ? Format::kKeras : Format::kCsv;
}

bool Csv::read_row(std::string_view line, std::size_t number, bool ended) {
  split_cells(line, separator_, cells_);
  while (cells_.size() > columns_.size() && cells_.back().empty()) cells_.pop_back();
  if (cells_.size() > columns_.size()) {
    if (!has_rows_ && separator_ == ',' &&
        std::ranges::all_of(cells_, [](auto cell) { return parse_number(cell).has_value(); })) {
      builder_.doubt("Rows have more cells than the header; if they have decimal commas, save them with semicolons.");
    }
    return false;
  }
  if (cells_.size() < columns_.size() && (!ended || separator_ == ' ')) return false;
  if (!ended && is_cut_short(cells_.back(), columns_.back()->meaning)) return false;

  entry_.clear();
  std::string_view guessed;
  for (std::size_t index = 0; index < cells_.size(); ++index) {
    const std::string_view cell = cells_[index];
    if (is_gap(cell)) continue;
    const Meaning& meaning = columns_[index]->meaning;
    const bool is_count = meaning.field == Field::kStep || meaning.field == Field::kTotalSteps;
    // Between commas, "10.000" is ten.
    const bool has_decimal_point = separator_ == ',' && cell.find('.') != std::string_view::npos;
    const std::optional<double> value = numbers_.parse(cell, is_count && !has_decimal_point);
    // Keras writes a metric with several values as a list.
    if (!value && (meaning.is_place() || (meaning.role && cell.find('[') == std::string_view::npos))) return false;
    if (numbers_.guessed() && separator_ != ';') guessed = cell;  // Semicolons go with decimal commas.
    entry_.take(*columns_[index], value, cell, format_);
  }
  if (has_place_ && !entry_.has_place()) return false;
  if (entry_.metrics.empty() && (!has_rows_ || cells_.size() < columns_.size())) return false;
  note_guess(guessed, number);

  // Keras and Lightning count epochs from 0, so a table that begins at 1 only looks like theirs.
  const bool from_one = !has_rows_ && entry_.epoch == 1.0 && entry_.step.value_or(0) <= 1;
  if (from_one && format_ != Format::kUltralytics) format_ = Format::kCsv;
  has_rows_ = true;
  builder_.run().format = format_;
  builder_.add(entry_);
  return true;
}

void Csv::note_guess(std::string_view cell, std::size_t number) {
  if (!cell.empty() && guess_.empty()) {
    guess_ = fmt::format("Line {} has \"{}\", whose comma was read as a decimal one; if it parts thousands, remove it.",
                         number, excerpt(cell));
    builder_.doubt(guess_);
  }
  if (!guess_.empty() && numbers_.has_decimal_commas()) std::erase(builder_.run().doubts, std::exchange(guess_, {}));
}

}  // namespace assay::runlog
