#include "server/model_routes.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "certify/certificate.h"
#include "server/json_text.h"
#include "server/prompt.h"

namespace assay {
namespace {

std::string describe_sampling(const Sampling& sampling) {
  return fmt::format(R"({{"temperature":{},"top_k":{},"top_p":{},"min_p":{},)"
                     R"("repetition_penalty":{},"presence_penalty":{},"frequency_penalty":{}}})",
                     json_float(sampling.temperature), sampling.top_k, json_float(sampling.top_p),
                     json_float(sampling.min_p), json_float(sampling.repetition_penalty),
                     json_float(sampling.presence_penalty), json_float(sampling.frequency_penalty));
}

std::vector<Token> tokens_of(const Field& body, const ServedModel& model) {
  const Field prompt = body["prompt"];
  const Field add_special = body["add_special_tokens"];
  if (!body["messages"]) return text_prompt(prompt.text(), add_special.flag(true), model);
  if (prompt) prompt.refuse("cannot go with `messages`; send one of the two");
  if (add_special.flag()) add_special.refuse_unsupported("special tokens beyond the template's");
  return chat_prompt(body, model);
}

}  // namespace

std::string describe_model(const ServedModel& model, std::time_t created) {
  return fmt::format(
      R"({{"id":{},"object":"model","created":{},"owned_by":"assay","max_model_len":{},)"
      R"("sampling_defaults":{},"has_chat_template":{},"chat_template_kwargs":{},)"
      R"("fingerprint":{},"verdict":{}}})",
      json_string(model.name), created, model.engine->options().context, describe_sampling(model.sampling_defaults),
      model.chat_template.has_value(), model.template_defaults ? to_json_text(*model.template_defaults) : "{}",
      json_string(model.fingerprint.text()), model.verdict ? json_string(name_of(*model.verdict)) : "null");
}

std::string describe_models(const ServedModel& model, std::time_t created) {
  return fmt::format(R"({{"object":"list","data":[{}]}})", describe_model(model, created));
}

std::string tokenize(const Field& body, const ServedModel& model) {
  const bool spell = body["return_token_strs"].flag();
  const std::vector<Token> tokens = tokens_of(body, model);
  std::string spellings;
  if (spell) {
    for (const Token token : tokens) append_item(spellings, json_string(model.tokenizer.spelling(token)));
  }
  return fmt::format(R"({{"count":{},"max_model_len":{},"tokens":[{}],"token_strs":{}}})", tokens.size(),
                     model.engine->options().context, fmt::join(tokens, ","), spell ? "[" + spellings + "]" : "null");
}

std::string detokenize(const Field& body, const ServedModel& model) {
  const std::vector<Token> tokens = body["tokens"].tokens(model.engine->options().vocabulary);
  return fmt::format(R"({{"prompt":{}}})", json_string(model.tokenizer.decode(tokens)));
}

}  // namespace assay
