// Hashes that name content, with XXH3 in 128 bits. They are the same on every platform and catch any accident, but are
// no defence against somebody who sets out to make two inputs collide.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>

namespace assay {

struct Digest {
  std::uint64_t high = 0;
  std::uint64_t low = 0;

  std::string hex() const;  // 32 digits.
  bool operator==(const Digest&) const = default;
};

Digest hash_of(std::span<const std::byte> bytes);

// A chain: each link hashes the digest so far together with the hash of one part. So the order of the parts counts, and
// so does where one ends.
class HashChain {
 public:
  HashChain& add(Digest part);
  HashChain& add(std::span<const std::byte> part) { return add(hash_of(part)); }
  HashChain& add(std::span<const float> part) { return add(std::as_bytes(part)); }
  HashChain& add(std::string_view part) { return add(std::as_bytes(std::span(part))); }
  HashChain& add(float part) { return add(std::span<const float>(&part, 1)); }

  template <class Integer>
    requires std::is_integral_v<Integer>
  HashChain& add(Integer part) {
    return add(Digest{0, static_cast<std::uint64_t>(part)});
  }

  Digest digest() const { return digest_; }

 private:
  Digest digest_;
};

}  // namespace assay
