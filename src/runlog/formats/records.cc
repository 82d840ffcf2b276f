#include "runlog/formats/records.h"

#include <crc32c/crc32c.h>

#include <algorithm>
#include <bit>
#include <utility>

namespace assay::runlog {
namespace {

static_assert(std::endian::native == std::endian::little);

template <class Integer>
Integer load(std::string_view bytes) {
  Integer value = 0;
  bytes.copy(reinterpret_cast<char*>(&value), sizeof value);
  return value;
}

// Whether the first `size` bytes are followed by their checksum.
bool is_sound(std::string_view bytes, std::size_t size) {
  constexpr std::uint32_t kMask = 0xA282EAD8;
  const std::string_view checked = bytes.substr(0, size);
  return std::rotr(crc32c::Crc32c(checked.data(), checked.size()), 15) + kMask ==
         load<std::uint32_t>(bytes.substr(size));
}

}  // namespace

bool Records::begins(std::string_view bytes) {
  return bytes.size() >= kHeaderSize && is_sound(bytes, sizeof(std::uint64_t));
}

void Records::append(std::string_view bytes) {
  bytes_.erase(0, std::exchange(taken_, 0));
  bytes_ += bytes;
}

std::optional<std::string_view> Records::next() {
  for (;;) {
    const std::size_t passed = std::min<std::uint64_t>(to_pass_, bytes_.size() - taken_);
    to_pass_ -= passed;
    taken_ += passed;
    const std::string_view rest = std::string_view(bytes_).substr(taken_);
    if (rest.size() < kHeaderSize) return std::nullopt;
    if (!begins(rest)) {
      if (!std::exchange(lost_, true)) builder_.skip(++count_, "a record with a damaged length");
      ++taken_;
      continue;
    }
    lost_ = false;
    const auto size = load<std::uint64_t>(rest);
    const std::uint64_t framed = kHeaderSize + std::min(size, UINT64_MAX / 2) + sizeof(std::uint32_t);
    if (size <= kLongestRecord && rest.size() < framed) return std::nullopt;
    ++count_;
    to_pass_ = framed;
    if (size > kLongestRecord) continue;
    if (is_sound(rest.substr(kHeaderSize), size)) return rest.substr(kHeaderSize, size);
    skip("a record with a wrong checksum");
    // A writer that died in mid-record, and was followed by another, leaves the next record inside this one.
    to_pass_ = kHeaderSize;
    lost_ = true;
  }
}

}  // namespace assay::runlog
