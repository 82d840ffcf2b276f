#include "text/tokenizer/refusal.h"

#include "base/display.h"
#include "text/tokenizer/utf8.h"

namespace assay {
namespace {

std::string excerpt(std::string_view text) {
  constexpr std::size_t kLongest = 200;
  return without_controls(repair_utf8(text.substr(0, kLongest)));
}

}  // namespace

Refusal Refusal::unknown(std::string_view kind, std::string_view name) {
  return Refusal("has the {} \"{}\", which Assay does not know; choose another model", kind, excerpt(name));
}

Refusal Refusal::damaged(std::string_view fault, std::string_view subject) {
  return Refusal("is damaged ({}: \"{}\"); download or convert it again", fault, excerpt(subject));
}

InputError Refusal::in_file(const std::filesystem::path& path) const {
  return InputError("The tokenizer in {} {}.", path.string(), what());
}

}  // namespace assay
