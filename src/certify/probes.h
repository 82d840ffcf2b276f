// The texts on which a model is watched, and the check that its tokenizer and template give what a reference's did.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "certify/certificate.h"
#include "certify/trace.h"
#include "program/program.h"
#include "text/chat_template.h"
#include "text/tokenizer.h"

namespace assay {

// "prose", "code", "scripts", "chat" (unless `chat_template` is null) and "long", then "prompt 1" and so on. None
// passes the trained context. The long one reaches past every attention window that the context does, and a third of
// all the chosen positions then lie past the widest, if it has that many. Throws `InputError` for a prompt that is
// empty, is not UTF-8 or passes the context.
std::vector<Probe> make_probes(const Program& program, const Tokenizer& tokenizer, const ChatTemplate* chat_template,
                               std::span<const std::string> prompts);

// For each probe, the check of its template if it is a chat, then that of its tokens. The tokens are those of the
// reference's own text, so a wrong template does not blame the tokenizer. Where a template prints the date, the day on
// which the reference was made does not matter.
std::vector<TextCheck> check_texts(std::span<const Probe> reference, const Tokenizer& tokenizer,
                                   const ChatTemplate* chat_template);

}  // namespace assay
