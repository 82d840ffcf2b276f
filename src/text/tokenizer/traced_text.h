// Text with the origin of each byte. Unlike the spans of a `MarkedText`, that is easy to carry through a normaliser.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace assay {

inline constexpr char kTrusted = 't';
inline constexpr char kFromRequest = 'r';

struct TracedView {
  std::string_view text;
  std::string_view origins;  // As long as `text`.

  TracedView slice(std::size_t begin, std::size_t end) const {
    return {text.substr(begin, end - begin), origins.substr(begin, end - begin)};
  }
  bool touches_request() const { return origins.find(kFromRequest) != std::string_view::npos; }
};

class TracedText {
 public:
  TracedView view() const { return {text_, origins_}; }

  void append(TracedView more) {
    text_ += more.text;
    origins_ += more.origins;
  }

  // Appends what `source` has become. It is the request's if any byte of `source` was.
  void append_in_place_of(TracedView source, std::string_view text) {
    text_ += text;
    origins_.append(text.size(), source.touches_request() ? kFromRequest : kTrusted);
  }

 private:
  std::string text_;
  std::string origins_;
};

}  // namespace assay
