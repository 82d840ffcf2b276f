// The syntax tree of a template. Nothing changes it after parsing, so threads may share one.
#pragma once

#include <deque>
#include <string>
#include <string_view>
#include <vector>

#include "text/jinja/operators.h"
#include "text/jinja/value.h"

namespace assay::jinja {

struct Expression {
  // Each with its operands.
  enum class Kind {
    kConstant,
    kVariable,
    kCaptured,   // The text of the block that a `set` or a `filter` statement applies filters to.
    kList,       // The items.
    kTuple,      // The items.
    kDict,       // Keys and values in turn.
    kAttribute,  // The owner of `name`.
    kItem,       // The owner and the key.
    kSlice,      // The owner, start, stop and step.
    kCall,       // The callee, then the arguments.
    kFilter,     // The input, then the arguments.
    kTest,       // The input, then the arguments.
    kNot,        // One.
    kMinus,      // One.
    kPlus,       // One.
    kAnd,        // Two.
    kOr,         // Two.
    kBinary,     // Two, and one operator.
    kCompare,    // A chain, with an operator between each two.
    kChoice,     // The condition, the value if it holds, and the value if not.
  };

  Kind kind;
  int line;
  std::vector<const Expression*> operands;
  std::string_view name;
  Value constant;
  Builtin builtin = nullptr;  // Null for a filter or a test that is unknown.
  std::vector<Operator> operators;
  std::vector<std::string_view> keywords;  // The names of the last arguments.
};

struct Statement;
using Block = std::vector<Statement>;

struct Statement {
  enum class Kind {
    kPrint,    // `value`
    kIf,       // `branches`, `otherwise`
    kFor,      // `target`, `value`, `condition` or null, `body`, `otherwise`
    kSet,      // `target`, `value`
    kCapture,  // `body`, then `value` of its text, assigned to `target`, or printed where that is null
    kMacro,    // `target`, `parameters`, `defaults` (null where there is none), `body`
    kBreak,
    kContinue,
  };

  struct Branch {
    const Expression* condition;
    Block body;
  };

  Kind kind;
  int line;
  const Expression* target = nullptr;  // A variable, a namespace's attribute, or a tuple of targets.
  const Expression* value = nullptr;
  const Expression* condition = nullptr;
  Block body;
  Block otherwise;
  std::vector<Branch> branches;
  std::vector<std::string_view> parameters;
  std::vector<const Expression*> defaults;
};

// Owns what the nodes point to. Expressions lie side by side, since a long chain of them has no bound on its depth.
struct Syntax {
  Syntax() = default;
  Syntax(const Syntax&) = delete;
  Syntax& operator=(const Syntax&) = delete;

  Block body;
  std::deque<Expression> expressions;
  std::deque<std::string> strings;
};

}  // namespace assay::jinja
