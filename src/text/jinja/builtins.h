// The filters, tests, methods and functions that a template can call. All have one signature, and a new one is a line
// in the table of its file.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "text/jinja/value.h"

namespace assay::jinja {

// What a call gave for one parameter. The readers with a default take none for absent.
class Argument {
 public:
  Argument() = default;
  Argument(std::string_view name, const Value* value) : name_(name), value_(value) {}

  bool is_given() const { return value_ != nullptr; }
  bool is_set() const { return is_given() && !value_->is<None>(); }

  // Throws `Error` if it was not given.
  const Value& value() const;

  Value value_or(const Value& absent) const { return is_given() ? *value_ : absent; }
  bool is_true() const { return is_given() && value_->is_true(); }
  std::int64_t offset_or(std::int64_t absent) const { return is_set() ? value_->offset() : absent; }
  std::optional<Text> optional_text() const { return is_set() ? std::optional(value_->text()) : std::nullopt; }

 private:
  std::string_view name_;
  const Value* value_ = nullptr;
};

struct Call {
  // Matches the arguments to parameters with these names. Throws `Error` for one that is left over.
  template <class... Names>
  std::array<Argument, sizeof...(Names)> bind(Names... names) const {
    std::array<Argument, sizeof...(Names)> bound;
    bind_into(std::array<std::string_view, sizeof...(Names)>{names...}, bound);
    return bound;
  }
  void bind_into(std::span<const std::string_view> names, std::span<Argument> bound) const;

  // `self`, for a builtin without parameters.
  const Value& only_self() const;

  Heap& heap;
  std::string_view name;
  Value self;  // What is filtered, is tested or owns the method.
  std::vector<Value> positional;
  std::vector<std::pair<std::string_view, Value>> named;
};

struct NamedBuiltin {
  std::string_view name;
  Builtin run;
};

// Each gives null for an unknown name.
const NamedBuiltin* find_in(std::span<const NamedBuiltin> table, std::string_view name);
const NamedBuiltin* find_scalar_filter(std::string_view name);
const NamedBuiltin* find_sequence_filter(std::string_view name);
const NamedBuiltin* find_filter(std::string_view name);
const NamedBuiltin* find_test(std::string_view name);
const NamedBuiltin* find_method(const Value& self, std::string_view name);
const NamedBuiltin* find_function(std::string_view name);

}  // namespace assay::jinja
