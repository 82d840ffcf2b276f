// A compiled regular expression over UTF-8. Copies share the code, and any number of threads may use one.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <string_view>

namespace assay {

class Pattern {
 public:
  static Pattern literal(std::string_view text);
  static Pattern from_pcre2(std::string_view expression);

  // tokenizer.json is written for Oniguruma. What PCRE2 would read otherwise is translated, or is a `Refusal`.
  static Pattern from_oniguruma(std::string_view expression);

  // Calls `visit(begin, end)` for the matches, which do not overlap, from left to right. `text` is valid UTF-8.
  void for_each_match(std::string_view text, const std::function<void(std::size_t, std::size_t)>& visit) const;

  bool occurs_in(std::string_view text) const;

 private:
  struct Compiled;
  Pattern(std::string_view expression, std::uint32_t options);
  std::shared_ptr<const Compiled> compiled_;
};

}  // namespace assay
