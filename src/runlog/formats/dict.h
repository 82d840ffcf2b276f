// The members of a JSON object or of a printed Python dict. JSON libraries refuse the bare NaN that Python writes, and
// single quotes, so one scanner reads both.
#pragma once

#include <deque>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "runlog/entry.h"
#include "runlog/run_builder.h"

namespace assay::runlog {

class Dict {
 public:
  struct Member {
    std::string_view key;
    std::string_view text;         // Empty for null, a list or an object.
    std::optional<double> number;  // Also when it is quoted, or is as in "np.float64(0.5)".
  };

  // Reads the object that `text` begins with, and ignores what follows. False when it is broken or unfinished.
  bool parse(std::string_view text);

  // They point into the text, and last until the next `parse`.
  const std::vector<Member>& members() const { return members_; }
  bool single_quoted() const { return single_quoted_; }
  bool has(std::string_view key) const;

  // Replaces `entry` with the members.
  void fill(Entry& entry, RunBuilder& builder, Format format) const;

 private:
  bool take(char letter);
  std::optional<std::string_view> take_raw_string();
  std::optional<std::string_view> take_string();
  bool take_value(Member& member);

  std::string_view rest_;
  std::vector<Member> members_;
  std::deque<std::string> unescaped_;
  bool single_quoted_ = false;
};

}  // namespace assay::runlog
