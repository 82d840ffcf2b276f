// The parsers' place among the lexemes, and the bound on how deeply they recurse.
#pragma once

#include <cstddef>
#include <string_view>
#include <utility>
#include <vector>

#include "text/jinja/lexer.h"

namespace assay::jinja {

class Cursor {
 public:
  explicit Cursor(std::vector<Lexeme> lexemes) : lexemes_(std::move(lexemes)) {}

  // Past the end, these give the `kEnd` lexeme.
  const Lexeme& peek(std::size_t ahead = 0) const;
  const Lexeme& next();

  int line() const { return peek().line; }

  // `word` is a name or a symbol.
  bool sees(std::string_view word, std::size_t ahead = 0) const;
  bool accept(std::string_view word);

  // These throw an `Error` that says what was expected and what was found.
  void expect(std::string_view word);
  const std::string& expect_name();
  [[noreturn]] void fail(std::string_view expected) const;

  class Level {
   public:
    explicit Level(Cursor& cursor);
    Level(const Level&) = delete;
    Level& operator=(const Level&) = delete;
    ~Level() { --cursor_.depth_; }

   private:
    Cursor& cursor_;
  };

 private:
  std::vector<Lexeme> lexemes_;
  std::size_t position_ = 0;
  int depth_ = 0;
};

}  // namespace assay::jinja
