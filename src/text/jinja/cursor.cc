#include "text/jinja/cursor.h"

#include <algorithm>

#include "text/jinja/error.h"

namespace assay::jinja {

const Lexeme& Cursor::peek(std::size_t ahead) const {
  return lexemes_[std::min(position_ + ahead, lexemes_.size() - 1)];
}

const Lexeme& Cursor::next() {
  const Lexeme& current = peek();
  ++position_;
  return current;
}

bool Cursor::sees(std::string_view word, std::size_t ahead) const {
  const Lexeme& lexeme = peek(ahead);
  return (lexeme.kind == Lexeme::Kind::kName || lexeme.kind == Lexeme::Kind::kSymbol) && lexeme.text == word;
}

bool Cursor::accept(std::string_view word) {
  if (!sees(word)) return false;
  ++position_;
  return true;
}

void Cursor::expect(std::string_view word) {
  if (!accept(word)) fail(fmt::format("`{}`", word));
}

const std::string& Cursor::expect_name() {
  if (peek().kind != Lexeme::Kind::kName) fail("a name");
  return next().text;
}

void Cursor::fail(std::string_view expected) const {
  const std::string found = peek().kind == Lexeme::Kind::kEnd      ? "the end"
                            : peek().kind == Lexeme::Kind::kString ? "a string"
                                                                   : fmt::format("`{:.80}`", peek().text);
  throw Error("{} is expected, not {}", expected, found).at(line());
}

Cursor::Level::Level(Cursor& cursor) : cursor_(cursor) {
  constexpr int kDeepest = 100;
  if (cursor.depth_ == kDeepest) throw Error("nesting passes the limit of {} levels", kDeepest).at(cursor.line());
  ++cursor.depth_;
}

}  // namespace assay::jinja
