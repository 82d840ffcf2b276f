// The two kinds of failure. Bad input is an `InputError`: the user can mend it, and Assay goes on or exits with
// status 2. A broken invariant is a `Bug`: it stops the engine and fails the health check.
#pragma once

#include <fmt/format.h>

#include <source_location>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>

namespace assay {

// Its message is one sentence that names the cause and the mend.
class InputError : public std::runtime_error {
 public:
  template <class... Args>
  explicit InputError(fmt::format_string<Args...> format, Args&&... args)
      : std::runtime_error(fmt::format(format, std::forward<Args>(args)...)) {}
};

// Bad input in one named field of a request. `code` is set where clients match on one.
class FieldError : public InputError {
 public:
  FieldError(std::string field, std::string_view message, std::string code = {})
      : InputError("{}", message), field_(std::move(field)), code_(std::move(code)) {}

  const std::string& field() const { return field_; }
  const std::string& code() const { return code_; }

 private:
  std::string field_;
  std::string code_;
};

class Bug : public std::logic_error {
 public:
  explicit Bug(std::string_view broken, std::source_location where = std::source_location::current());
};

// Checks an invariant, in every kind of build.
inline void ensure(bool holds, const char* invariant, std::source_location where = std::source_location::current()) {
  if (!holds) [[unlikely]] {
    throw Bug(invariant, where);
  }
}

}  // namespace assay
