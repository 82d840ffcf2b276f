// How a template fails. The message is a clause, which `ChatTemplate` makes into a sentence for the user.
#pragma once

#include <string_view>

#include "base/error.h"

namespace assay::jinja {

class Error : public InputError {
 public:
  using InputError::InputError;

  Error at(int place) const {
    Error placed = *this;
    placed.line = place;
    return placed;
  }

  int line = 0;  // From 1, or 0 where the fault has no place in the template.
};

// The template called `raise_exception`. The message is the template's.
class Refusal : public InputError {
 public:
  using InputError::InputError;
};

}  // namespace assay::jinja
