// From a request's text, or its conversation in OpenAI's shape, to the tokens of its prompt. A text far too long for
// the context is refused without being tokenized.
#pragma once

#include <string_view>
#include <vector>

#include "server/field.h"
#include "server/served_model.h"

namespace assay {

// Special tokens in `text` are tokens. Throws `FieldError`.
std::vector<Token> text_prompt(std::string_view text, bool add_special, const ServedModel& model);

// Reads `messages`, `tools`, `tool_choice`, `chat_template_kwargs` and `add_generation_prompt`. No special token is
// added to what the template writes. Throws `FieldError`.
std::vector<Token> chat_prompt(const Field& body, const ServedModel& model);

}  // namespace assay
