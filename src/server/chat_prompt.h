// From a conversation in OpenAI's shape to the tokens of its prompt.
#pragma once

#include <vector>

#include "server/field.h"
#include "server/served_model.h"

namespace assay {

// Reads `messages`, `tools`, `tool_choice`, `chat_template_kwargs` and `add_generation_prompt`. No special token is
// added to what the template writes. Throws `FieldError`.
std::vector<Token> chat_prompt(const Field& body, const ServedModel& model);

}  // namespace assay
