#include "text/tokenizer/pattern.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <array>
#include <cctype>
#include <limits>
#include <new>
#include <string>

#include "text/tokenizer/refusal.h"
#include "text/tokenizer/utf8.h"

namespace assay {
namespace {

template <class Object>
using Owned = std::unique_ptr<Object, void (*)(Object*)>;

std::string error_text(int code) {
  std::array<char, 256> text{};
  pcre2_get_error_message(code, reinterpret_cast<PCRE2_UCHAR*>(text.data()), text.size());
  return text.data();
}

[[noreturn]] void refuse(std::string_view construct) { throw Refusal::unknown("regular expression syntax", construct); }

// `rest` starts at a backslash, and loses the escape.
std::string translate_escape(std::string_view& rest) {
  const bool braced = rest.starts_with("\\p{") || rest.starts_with("\\P{") || rest.starts_with("\\x{");
  const std::size_t size = braced ? rest.find('}') + 1 : 2;
  if (size < 2 || size > rest.size()) refuse(rest);
  std::string escape(rest.substr(0, size));
  rest.remove_prefix(size);

  // PCRE2's \s also takes U+180E, which Unicode no longer counts as white space.
  if (escape == "\\s") return "\\p{White_Space}";
  if (escape == "\\S") return "\\P{White_Space}";
  // A name longer than a category's is taken for a script. Without "sc:", PCRE2 adds the characters shared with it.
  if (braced && escape[1] != 'x' && escape.size() > std::string_view("\\p{Lu}").size()) return escape.insert(3, "sc:");
  const bool same_in_both = braced || std::isalnum(static_cast<unsigned char>(escape[1])) == 0 ||
                            std::string_view("dDfnrtAz").find(escape[1]) != std::string_view::npos;
  if (!same_in_both) refuse(escape);
  return escape;
}

std::string translate(std::string_view rest) {
  std::string result;
  bool in_class = false;
  while (!rest.empty()) {
    if (rest[0] == '\\') {
      result += translate_escape(rest);
      continue;
    }
    // Oniguruma nests and intersects classes, repeats {n,m} where PCRE2 makes it possessive, and has another (?m).
    if (in_class ? rest[0] == '[' || rest.starts_with("&&") : rest.starts_with("}+") || rest.starts_with("(?m")) {
      refuse(rest);
    }
    in_class = in_class ? rest[0] != ']' : rest[0] == '[';
    result += rest[0];
    rest.remove_prefix(1);
  }
  return result;
}

}  // namespace

struct Pattern::Compiled {
  Owned<pcre2_code> code{nullptr, pcre2_code_free};
  Owned<pcre2_match_context> limits{pcre2_match_context_create(nullptr), pcre2_match_context_free};
};

Pattern::Pattern(std::string_view expression, std::uint32_t options) {
  auto compiled = std::make_shared<Compiled>();
  if (!compiled->limits) throw std::bad_alloc();
  int error = 0;
  PCRE2_SIZE error_offset = 0;
  compiled->code.reset(pcre2_compile(reinterpret_cast<PCRE2_SPTR>(expression.data()), expression.size(),
                                     options | PCRE2_UTF, &error, &error_offset, nullptr));
  if (!compiled->code) throw Refusal::unknown("regular expression", expression);
  // Where the system forbids generated code this fails, and PCRE2 interprets the pattern.
  pcre2_jit_compile(compiled->code.get(), PCRE2_JIT_COMPLETE);
  // Stepping back over one long run of spaces is linear, yet would reach the default limit.
  pcre2_set_match_limit(compiled->limits.get(), std::numeric_limits<std::uint32_t>::max());
  compiled_ = std::move(compiled);
}

Pattern Pattern::literal(std::string_view text) { return {text, PCRE2_LITERAL}; }
Pattern Pattern::from_pcre2(std::string_view expression) { return {expression, PCRE2_UCP}; }

Pattern Pattern::from_oniguruma(std::string_view expression) {
  return {translate(expression), PCRE2_UCP | PCRE2_MULTILINE};
}

void Pattern::for_each_match(std::string_view text, const std::function<void(std::size_t, std::size_t)>& visit) const {
  if (text.empty()) return;
  const Owned<pcre2_match_data> match(pcre2_match_data_create(1, nullptr), pcre2_match_data_free);
  if (!match) throw std::bad_alloc();
  const PCRE2_SIZE* bounds = pcre2_get_ovector_pointer(match.get());
  for (std::size_t from = 0, last_end = std::string_view::npos;;) {
    // PCRE2 would otherwise check the whole rest of the text for each match, in quadratic time.
    const int status = pcre2_match(compiled_->code.get(), reinterpret_cast<PCRE2_SPTR>(text.data()), text.size(), from,
                                   PCRE2_NO_UTF_CHECK, match.get(), compiled_->limits.get());
    if (status == PCRE2_ERROR_NOMATCH) return;
    if (status < 0) {
      throw InputError("The tokenizer's pattern cannot split the text ({}); shorten its longest unbroken run.",
                       error_text(status));
    }
    // An empty match right after another match does not count.
    if (bounds[1] != last_end) visit(bounds[0], bounds[1]);
    from = last_end = bounds[1];
    if (from == text.size()) return;
    if (bounds[0] == bounds[1]) from += first_character(text.substr(from)).size();
  }
}

bool Pattern::occurs_in(std::string_view text) const {
  bool found = false;
  for_each_match(text, [&](std::size_t, std::size_t) { found = true; });
  return found;
}

}  // namespace assay
