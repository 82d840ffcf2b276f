// Parses expressions, with Jinja2's precedence. From loose to tight: `if`, `or`, `and`, `not`, comparisons, `+ -`,
// `~`, `* / // %`, `**`, filters and tests, signs, then attributes, items and calls.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "text/jinja/cursor.h"
#include "text/jinja/syntax.h"

namespace assay::jinja {

class ExpressionParser {
 public:
  using Node = const Expression*;

  ExpressionParser(Cursor& cursor, Syntax& syntax) : cursor_(cursor), syntax_(syntax) {}

  Node expression();

  // One expression, or a tuple without brackets. In the head of an `if` or a `for`, an `if` starts no choice.
  Node tuple(bool with_choice);

  // What a `for` or a `set` assigns to.
  Node target();

  // One filter of `input`, from its name on.
  Node filter(Node input);

  Node constant(const Value& value);
  Expression* make(Expression::Kind kind, int line, std::vector<Node> operands = {});
  std::string_view keep(std::string text);

  // The uses of unknown filters and tests. Jinja2 forgives those in a branch until it is taken.
  const std::vector<Node>& unknown() const { return unknown_; }
  void forgive_unknown_after(std::size_t count) { unknown_.resize(count); }

 private:
  Node disjunction();
  Node conjunction();
  Node negation();
  Node comparison();
  Node arithmetic(std::size_t level);
  Node binary(std::string_view spelling, int line, Node left, Node right);
  Node filtered();
  Node unary();
  Node primary();
  Node number();
  Node collection(Expression::Kind kind, std::string_view closing);
  Node postfix(Node owner);
  Node subscript(Node owner);
  Node test(Node input);
  Expression* builtin(Expression::Kind kind, Node input);
  void arguments(Expression& call);
  Node single_target();

  Cursor& cursor_;
  Syntax& syntax_;
  std::vector<Node> unknown_;
};

}  // namespace assay::jinja
