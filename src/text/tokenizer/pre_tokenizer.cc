#include "text/tokenizer/pre_tokenizer.h"

#include "base/overloaded.h"
#include "text/tokenizer/spelling.h"

namespace assay {
namespace {

using Behavior = PreTokenizer::Split::Behavior;

bool stay_together(Behavior behavior, bool left_matches, bool right_matches) {
  return (behavior == Behavior::kMergedWithPrevious && !left_matches && right_matches) ||
         (behavior == Behavior::kMergedWithNext && left_matches && !right_matches) ||
         (behavior == Behavior::kContiguous && left_matches == right_matches);
}

// Calls `emit(begin, end)` for each piece. Some may be empty.
template <class Emit>
void for_each_piece(const PreTokenizer::Split& split, std::string_view text, Emit emit) {
  std::size_t piece_begin = 0;
  std::size_t piece_end = 0;
  bool last_matches = false;
  const auto close_piece = [&] {
    if (split.behavior != Behavior::kRemoved || !last_matches) emit(piece_begin, piece_end);
    piece_begin = piece_end;
  };
  const auto extend_to = [&](std::size_t end, bool matches) {
    if (!stay_together(split.behavior, last_matches, matches)) close_piece();
    piece_end = end;
    last_matches = matches;
  };
  split.pattern.for_each_match(text, [&](std::size_t begin, std::size_t end) {
    if (begin > piece_end) extend_to(begin, split.invert);
    extend_to(end, !split.invert);
  });
  if (piece_end < text.size()) extend_to(text.size(), split.invert);
  close_piece();
}

void run_from(const PreTokenizer& all, std::size_t step, std::string_view text, bool is_first,
              const PreTokenizer::Sink& sink) {
  if (text.empty()) return;
  if (step == all.steps.size()) return sink(text);
  const auto pass_on = [&](std::string_view piece, bool first) { run_from(all, step + 1, piece, first, sink); };
  std::visit(
      Overloaded{
          [&](const PreTokenizer::Split& split) {
            for_each_piece(split, text, [&](std::size_t begin, std::size_t end) {
              pass_on(text.substr(begin, end - begin), is_first && begin == 0);
            });
          },
          [&](const PreTokenizer::MarkSpaces& spaces) { pass_on(replace_all(text, " ", spaces.mark), is_first); },
          [&](const PreTokenizer::Prefix& prefix) {
            const bool wanted = (is_first || !prefix.only_first) && !text.starts_with(prefix.text);
            pass_on(wanted ? prefix.text + std::string(text) : text, is_first);
          },
      },
      all.steps[step]);
}

}  // namespace

void PreTokenizer::split(std::string_view text, bool is_first, const Sink& sink) const {
  run_from(*this, 0, text, is_first, sink);
}

}  // namespace assay
