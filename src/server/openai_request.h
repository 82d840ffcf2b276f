// OpenAI's two generating routes, as mappings onto the engine's request. Both throw `FieldError`; the ranges of the
// sampling settings and the prompt's length are left for the engine to check.
#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "server/field.h"
#include "server/job.h"
#include "server/served_model.h"

namespace assay {

// Of all of a request's stop strings together. It bounds the time and memory that their matcher takes.
inline constexpr std::size_t kMaxStopBytes = 16'000;

inline constexpr std::size_t kMaxSaltBytes = 1'000;
inline constexpr std::size_t kMaxChoices = 16;

std::vector<std::string> read_stop(const Field& field);

Job read_chat_completion(const Field& body, const ServedModel& model);
Job read_completion(const Field& body, const ServedModel& model);

}  // namespace assay
