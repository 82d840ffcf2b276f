#include "text/jinja/text.h"

#include <algorithm>
#include <cstring>

#include "text/jinja/characters.h"

namespace assay::jinja {

// Bytes below `size` never move and never change.
struct Text::Buffer {
  char* start;
  std::size_t size;
  std::size_t capacity;
  std::pmr::vector<MarkedText::Span> from_request;
};

namespace {

template <class Spans>
void add_span(Spans& spans, std::size_t begin, std::size_t size) {
  if (spans.empty() || spans.back().end != begin) spans.push_back({begin, begin});
  spans.back().end += size;
}

}  // namespace

Text Text::part(std::string_view within) const {
  Text narrowed = *this;
  narrowed.bytes_ = within;
  return narrowed;
}

Text Text::as_safe() const {
  Text safe = *this;
  safe.safe_ = true;
  return safe;
}

void Text::for_each_run(const std::function<void(std::string_view, Origin)>& visit) const {
  if (empty()) return;
  if (buffer_ == nullptr) return visit(bytes_, origin_);
  std::size_t position = bytes_.data() - buffer_->start;
  const std::size_t end = position + size();
  const auto visit_up_to = [&](std::size_t stop, Origin origin) {
    stop = std::min(stop, end);
    if (stop <= position) return;
    visit({buffer_->start + position, stop - position}, origin);
    position = stop;
  };
  // By index, since `visit` may append to this very buffer.
  const auto& spans = buffer_->from_request;
  std::size_t index = std::ranges::upper_bound(spans, position, {}, &MarkedText::Span::end) - spans.begin();
  for (; index < spans.size() && position < end; ++index) {
    visit_up_to(spans[index].begin, Origin::kTemplate);
    visit_up_to(spans[index].end, Origin::kRequest);
  }
  visit_up_to(end, Origin::kTemplate);
}

Origin Text::origin() const {
  Origin found = Origin::kTemplate;
  for_each_run([&](std::string_view, Origin origin) { found = std::max(found, origin); });
  return found;
}

MarkedText Text::to_marked_text() const {
  MarkedText marked{.text = std::string(bytes_)};
  for_each_run([&](std::string_view run, Origin origin) {
    if (origin == Origin::kRequest) add_span(marked.from_request, run.data() - bytes_.data(), run.size());
  });
  return marked;
}

TextBuilder& TextBuilder::add(const Text& piece) {
  if (piece.empty()) return *this;
  if (text_.empty()) {
    text_ = piece;
    text_.safe_ = false;
    return *this;
  }
  reserve(piece.size());
  piece.for_each_run([this](std::string_view run, Origin origin) { copy(run, origin); });
  return *this;
}

TextBuilder& TextBuilder::write(std::string_view bytes, Origin origin) {
  if (bytes.empty()) return *this;
  reserve(bytes.size());
  copy(bytes, origin);
  return *this;
}

TextBuilder& TextBuilder::respell(const Text& piece, const std::function<void(std::string_view, std::string&)>& spell) {
  constexpr std::size_t kBatch = 4096;
  heap_.step(piece.size() / 2);
  std::string spelled;
  piece.for_each_run([&](std::string_view run, Origin origin) {
    while (!run.empty()) {
      const std::string_view character = first_character(run);
      run.remove_prefix(character.size());
      spell(character, spelled);
      if (run.empty() || spelled.size() >= kBatch) {
        write(spelled, origin);
        spelled.clear();
      }
    }
  });
  return *this;
}

void TextBuilder::reserve(std::size_t more) {
  const Text::Buffer* buffer = text_.buffer_;
  if (buffer != nullptr && text_.bytes_.data() + text_.size() == buffer->start + buffer->size &&
      more <= buffer->capacity - buffer->size) {
    return;
  }
  const Text old = text_;
  const std::size_t capacity = (2 * old.size()) + more + 32;
  auto* start = static_cast<char*>(heap_.allocate(capacity, 1));
  text_.buffer_ = heap_.make<Text::Buffer>(start, 0U, capacity, std::pmr::vector<MarkedText::Span>(&heap_));
  text_.bytes_ = {};
  old.for_each_run([this](std::string_view run, Origin origin) { copy(run, origin); });
}

void TextBuilder::copy(std::string_view bytes, Origin origin) {
  heap_.step();
  Text::Buffer& buffer = *text_.buffer_;
  std::memcpy(buffer.start + buffer.size, bytes.data(), bytes.size());
  if (origin == Origin::kRequest) add_span(buffer.from_request, buffer.size, bytes.size());
  buffer.size += bytes.size();
  text_.bytes_ = std::string_view(buffer.start, buffer.size).substr(buffer.size - bytes.size() - text_.size());
}

}  // namespace assay::jinja
