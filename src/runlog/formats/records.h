// TensorFlow's record framing: a length, its checksum, the data and its checksum, each a masked CRC32C. A record is
// given only when it is all there and sound. After damage, reading goes on at the next sound length.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "runlog/run_builder.h"

namespace assay::runlog {

class Records {
 public:
  static constexpr std::size_t kHeaderSize = 12;
  // Longer ones hold graphs or pictures, and are passed without being kept.
  static constexpr std::size_t kLongestRecord = 16 << 20;

  // Whether `bytes` begin with a length and its checksum.
  static bool begins(std::string_view bytes);

  explicit Records(RunBuilder& builder) : builder_(builder) {}

  void append(std::string_view bytes);

  // It lasts until the next `append`.
  std::optional<std::string_view> next();

  // Counts the record that `next` last came to as skipped.
  void skip(std::string_view why) { builder_.skip(count_, why); }

 private:
  RunBuilder& builder_;
  std::string bytes_;
  std::size_t taken_ = 0;
  std::uint64_t to_pass_ = 0;
  std::size_t count_ = 0;
  bool lost_ = false;
};

}  // namespace assay::runlog
