#include "runlog/log_reader.h"

#include <utility>

#include "runlog/formats/events.h"
#include "runlog/formats/records.h"
#include "runlog/formats/trainer_state.h"
#include "runlog/text.h"

namespace assay::runlog {
namespace {

constexpr std::size_t kTellingBytes = 8;

}  // namespace

void LogReader::feed(std::string_view bytes) {
  if (is_binary_) return;
  if (parser_) {
    parser_->feed(bytes);
  } else {
    head_ += bytes;
    choose_parser(false);
  }
  builder_.settle();
}

void LogReader::finish() {
  if (!parser_ && !is_binary_) choose_parser(true);
  if (parser_) parser_->finish();
  builder_.settle();
}

void LogReader::choose_parser(bool ended) {
  // A record begins with a length of eight bytes, whose high ones are zero. Text has no zeros.
  const bool has_zero = head_.find('\0') < kTellingBytes;
  if (head_.size() < (has_zero ? Records::kHeaderSize : kTellingBytes) && !ended) return;
  if (Records::begins(head_)) {
    parser_ = std::make_unique<Events>(builder_);
  } else if (has_zero) {
    is_binary_ = true;
    is_utf16_ = head_.starts_with("\xFF\xFE") || head_.starts_with("\xFE\xFF");
    return;
  } else if (const std::optional<bool> is_state = TrainerState::begins(head_); is_state == true) {
    parser_ = std::make_unique<TrainerState>(builder_);
  } else if (is_state || ended) {
    auto lines = std::make_unique<Lines>(builder_);
    lines_ = lines.get();
    parser_ = std::move(lines);
  } else {
    return;
  }
  parser_->feed(std::exchange(head_, {}));
}

bool LogReader::is_foreign(std::size_t lines) const {
  // No log has a first line this short.
  const std::string_view text = trimmed(head_);
  if (lines == 0 && head_.size() < kTellingBytes && head_.ends_with('\n') && !text.empty() && text != "{" &&
      !text.starts_with(kByteOrderMark)) {
    return true;
  }
  return is_binary_ ||
         (builder_.run().format == Format::kUnknown && lines_ != nullptr && lines_->lines_with_text() > lines);
}

InputError LogReader::refusal(std::string_view name) const {
  if (is_utf16_) return InputError("{} is UTF-16 text; save it as UTF-8.", name);
  return InputError("{} is not a training log in a known format: {}.", name, known_formats());
}

std::string_view known_formats() {
  return "JSON Lines with a loss, a Trainer's trainer_state.json or console output, LLaMA-Factory's trainer_log.jsonl, "
         "the CSV of Lightning, Keras or Ultralytics, or TensorBoard events";
}

}  // namespace assay::runlog
