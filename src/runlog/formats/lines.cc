#include "runlog/formats/lines.h"

#include "runlog/text.h"

namespace assay::runlog {

void Lines::feed(std::string_view bytes) {
  while (!bytes.empty()) {
    const std::size_t line_feed = bytes.find('\n');
    std::string_view line = bytes.substr(0, line_feed);
    for (std::size_t end = line.find('\r'); end != std::string_view::npos; end = line.find('\r')) {
      end_line(line.substr(0, end), true);
      line.remove_prefix(end + 1);
    }
    if (line_feed == std::string_view::npos) {
      keep(line);
      if (!begun_is_read_ && line.ends_with('}') && begun_.size() < kLongestLine) begun_is_read_ = read_object(begun_);
      return;
    }
    end_line(line, true);
    ++number_;
    bytes.remove_prefix(line_feed + 1);
  }
}

void Lines::finish() { end_line({}, false); }

void Lines::keep(std::string_view piece) { begun_ += piece.substr(0, kLongestLine - begun_.size()); }

bool Lines::read_object(std::string_view line) {
  if (line.starts_with(kByteOrderMark)) line.remove_prefix(kByteOrderMark.size());
  if (table_.has_rows() || !objects_.read_first_object(line)) return false;
  ++lines_with_text_;
  if (!builder_.run().rows.empty()) table_.forget_header();
  return true;
}

void Lines::end_line(std::string_view last_piece, bool ended) {
  if (!begun_.empty()) keep(last_piece);
  std::string_view line = begun_.empty() ? last_piece.substr(0, kLongestLine) : begun_;
  const bool is_cut = line.size() == kLongestLine;
  if (line.starts_with(kByteOrderMark)) line.remove_prefix(kByteOrderMark.size());
  const std::string_view text = trimmed(line);

  // An object that the writer has not finished is not yet a line to skip.
  const bool is_half_written = !ended && text.starts_with('{') && !text.ends_with('}') && !is_cut;
  if (!begun_is_read_ && !text.empty() && !read_object(line) && !is_half_written) {
    ++lines_with_text_;
    const bool may_be_table = !is_cut && (table_.has_rows() || builder_.run().rows.empty());
    const bool understood =
        (may_be_table && table_.read(line, number_, ended)) || (!table_.has_rows() && objects_.read_rest(text));
    if (!understood) builder_.skip(number_, text);
  }
  begun_.clear();
  begun_is_read_ = false;
}

}  // namespace assay::runlog
