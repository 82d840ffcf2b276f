// The texts of the built-in probes. A trace stores its own, so these may change from release to release.
#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <string_view>

namespace assay {

struct NamedText {
  std::string_view name;
  std::string_view text;
};

// Prose, code and other scripts, each about a hundred tokens of a common vocabulary.
std::span<const NamedText> short_texts();

// Arrays of messages, as JSON. The later ones are for templates that refuse the earlier.
std::span<const std::string_view> chats();

// One day of a river survey's journal that has no end. It depends on `day` alone, on every platform.
std::string journal_entry(std::size_t day);

}  // namespace assay
