#include "base/hash.h"

#include <fmt/format.h>

#include <array>
#include <bit>

#define XXH_INLINE_ALL
#include <xxhash.h>

namespace assay {

static_assert(std::endian::native == std::endian::little, "numbers are hashed as they lie in memory");

std::string Digest::hex() const { return fmt::format("{:016x}{:016x}", high, low); }

Digest hash_of(std::span<const std::byte> bytes) {
  const XXH128_hash_t hash = XXH3_128bits(bytes.data(), bytes.size());
  return {hash.high64, hash.low64};
}

HashChain& HashChain::add(Digest part) {
  const std::array words{digest_.high, digest_.low, part.high, part.low};
  digest_ = hash_of(std::as_bytes(std::span(words)));
  return *this;
}

}  // namespace assay
