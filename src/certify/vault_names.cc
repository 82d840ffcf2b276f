#include "certify/vault_names.h"

#include <algorithm>

namespace assay {
namespace {

// Such as "q8_0", "q4_k_m" and "iq4_xs".
bool is_quantisation(std::string_view word) {
  if (word.starts_with("iq") || word.starts_with("tq")) word.remove_prefix(1);
  if (word.size() < 4 || word[0] != 'q' || word[1] < '1' || word[1] > '8' || word[2] != '_') return false;
  constexpr std::string_view kKinds[] = {"0", "1", "k", "k_s", "k_m", "k_l", "k_xl", "nl", "xs", "xxs", "s", "m"};
  return std::ranges::count(kKinds, word.substr(3)) > 0;
}

bool is_format(std::string_view word) {
  constexpr std::string_view kFormats[] = {"gguf", "f32", "f16", "bf16", "fp32", "fp16"};
  return std::ranges::count(kFormats, word) > 0 || is_quantisation(word);
}

std::string_view without_formats(std::string_view name) {
  for (std::size_t cut = name.size(); cut-- > 1;) {
    const bool separates = name[cut] == '-' || name[cut] == '.' || name[cut] == '_';
    if (separates && is_format(name.substr(cut + 1))) name = name.substr(0, cut);
  }
  return name;
}

}  // namespace

std::string plain_model_name(std::string_view name) {
  std::string lower(name);
  for (char& letter : lower) {
    if (letter >= 'A' && letter <= 'Z') letter += 'a' - 'A';
  }
  std::string_view rest = lower;
  // One repository may hold the GGUF files of several models, so a file's own name counts for more.
  if (const auto tag = rest.find(':'); tag != rest.npos && rest.ends_with(".gguf")) rest.remove_prefix(tag + 1);
  rest = rest.substr(0, rest.find_first_of("@:", 1));
  rest.remove_prefix(rest.rfind('/') + 1);
  return rest.empty() ? lower : std::string(without_formats(rest));
}

}  // namespace assay
