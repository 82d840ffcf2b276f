#include "server/openai_request.h"

#include <array>
#include <charconv>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "server/openai_answer.h"
#include "server/prompt.h"

namespace assay {
namespace {

struct Unsupported {
  std::string_view field;
  std::string_view feature;
};

// Fields of OpenAI, vLLM and llama.cpp that would change the answer. To ignore one would be to answer wrongly.
constexpr auto kUnsupported = std::to_array<Unsupported>({
    {"echo", "the prompt in the answer"},
    {"suffix", "text to be filled in"},
    {"functions", "the old form of `tools`"},
    {"audio", "audio output"},
    {"prompt_logprobs", "the prompt's logprobs"},
    {"use_beam_search", "beam search"},
    {"stop_token_ids", "stop tokens"},
    {"include_stop_str_in_output", "the stop string in the answer"},
    {"allowed_token_ids", "constrained output"},
    {"bad_words", "constrained output"},
    {"structured_outputs", "constrained output"},
    {"guided_json", "constrained output"},
    {"guided_regex", "constrained output"},
    {"guided_choice", "constrained output"},
    {"guided_grammar", "constrained output"},
    {"grammar", "constrained output"},
    {"json_schema", "constrained output"},
});

// Many clients send every field that they know, with a value that turns it off.
bool asks_for_something(const Field& field) {
  if (!field) return false;
  const Json& value = field.json();
  return value.is_string() ? !field.text().empty() : value != false && !value.empty();
}

void refuse_unsupported(const Field& body) {
  for (const auto& [name, feature] : kUnsupported) {
    if (const Field field = body[name]; asks_for_something(field)) field.refuse_unsupported(feature);
  }
  if (const Field format = body["response_format"]; format && format["type"].text() != "text") {
    format.refuse_unsupported("constrained output");
  }
  // Benchmarks send it together with `ignore_eos`, which keeps its promise.
  if (const Field field = body["min_tokens"]; field && field.integer(0) > 0 && !body["ignore_eos"].flag()) {
    field.refuse_unsupported("a least length", "use `ignore_eos`");
  }
}

std::vector<std::pair<Token, float>> read_logit_bias(const Field& field) {
  std::vector<std::pair<Token, float>> biases;
  for (const auto& [key, value] : field.object().items()) {
    Token token = 0;
    const char* end = key.data() + key.size();
    const auto parsed = std::from_chars(key.data(), end, token);
    if (parsed.ec != std::errc() || parsed.ptr != end || !value.is_number() || std::abs(value.get<double>()) > 100) {
      field.refuse(R"(must map token ids to numbers from -100 to 100, as in {"42": -5})");
    }
    biases.emplace_back(token, value.get<float>());
  }
  return biases;
}

Sampling read_sampling(const Field& body, Sampling sampling) {
  const auto read = [&](std::string_view name, float& setting) {
    if (const Field field = body[name]) setting = field.number();
  };
  read("temperature", sampling.temperature);
  read("top_p", sampling.top_p);
  read("min_p", sampling.min_p);
  read("repetition_penalty", sampling.repetition_penalty);
  read("presence_penalty", sampling.presence_penalty);
  read("frequency_penalty", sampling.frequency_penalty);
  if (const Field field = body["top_k"]) {
    sampling.top_k = static_cast<int>(std::min<std::int64_t>(field.integer(-1), std::numeric_limits<int>::max()));
  }
  if (const Field field = body["seed"]) {
    sampling.seed = field.json().is_number_unsigned() ? field.json().get<std::uint64_t>()
                                                      : static_cast<std::uint64_t>(field.integer());
  }
  if (const Field field = body["logit_bias"]) sampling.logit_bias = read_logit_bias(field);
  return sampling;
}

std::uint32_t read_choices(const Field& body, const EngineOptions& engine) {
  // More than the engine holds open would be told to try again for ever.
  const auto most = static_cast<std::int64_t>(std::min(kMaxChoices, engine.lanes + engine.max_queue));
  const std::int64_t choices = body["n"] ? body["n"].integer(1, most) : 1;
  if (const Field field = body["best_of"]; field && field.integer(1) > choices) {
    field.refuse_unsupported("the best of several answers", "use `n`");
  }
  return static_cast<std::uint32_t>(choices);
}

std::string read_salt(const Field& field) {
  if (!field) return "";
  if (field.text().size() > kMaxSaltBytes) {
    field.refuse(fmt::format("holds more than {} bytes; send fewer", kMaxSaltBytes));
  }
  return field.text();
}

// All but the prompt and the logprobs, in which the two routes differ.
Job read_shared_fields(const Field& body, const ServedModel& model) {
  refuse_unsupported(body);
  if (const Field name = body["model"]; name && !name.is_text()) name.refuse_type("a string");
  Job job{.choices = read_choices(body, model.engine->options()), .streamed = body["stream"].flag()};
  Request& request = job.request;
  request.sampling = read_sampling(body, model.sampling_defaults);
  request.stop = read_stop(body["stop"]);
  request.ignore_eos = body["ignore_eos"].flag();
  request.transcribe = body["receipt"].flag();
  request.cache_salt = read_salt(body["cache_salt"]);
  if (const Field field = body["thinking_budget"]) request.thinking_budget = field.integer(0);
  for (const char* name : {"max_tokens", "max_completion_tokens"}) {
    if (const Field field = body[name]) request.max_tokens = field.integer(1);
  }
  return job;
}

WriterOptions writer_options(const Field& body, const ServedModel& model, const Job& job) {
  return {.model = model.name,
          .provenance = {model.fingerprint, model.quant, model.engine->options().capacity.kv_type},
          .tokenizer = model.tokenizer,
          .prompt_tokens = job.request.prompt.size(),
          .choices = job.choices,
          .logprobs = job.request.top_logprobs.has_value(),
          .streamed = job.streamed,
          .stream_usage = body["stream_options"]["include_usage"].flag()};
}

std::vector<Token> completion_prompt(const Field& body, const ServedModel& model) {
  Field prompt = body["prompt"];
  if (prompt.is_array() && prompt.size() > 0 && (prompt.at(0).is_text() || prompt.at(0).is_array())) {
    if (prompt.size() > 1) prompt.refuse_unsupported("several prompts", "send one request for each");
    prompt = prompt.at(0);
  }
  if (prompt.is_array()) return prompt.tokens(model.engine->options().vocabulary);
  if (!prompt.is_text()) prompt.refuse_type("a string or an array of token ids");
  return text_prompt(prompt.text(), body["add_special_tokens"].flag(true), model);
}

}  // namespace

std::vector<std::string> read_stop(const Field& field) {
  if (field && !field.is_text() && !field.is_array()) field.refuse_type("a string or an array of strings");
  std::vector<std::string> strings;
  std::size_t bytes = 0;
  for (std::size_t i = 0; i < (field.is_text() ? 1 : field.size()); ++i) {
    const Field item = field.is_text() ? field : field.at(i);
    if (item.text().empty()) item.refuse("is an empty string, which would stop every answer at once; leave it out");
    bytes += strings.emplace_back(item.text()).size();
    if (bytes > kMaxStopBytes) field.refuse(fmt::format("holds more than {} bytes; send fewer", kMaxStopBytes));
  }
  return strings;
}

Job read_chat_completion(const Field& body, const ServedModel& model) {
  Job job = read_shared_fields(body, model);
  const Field top = body["top_logprobs"];
  const int alternatives = top ? static_cast<int>(top.integer(0, kMaxTopLogprobs)) : 0;
  if (body["logprobs"].flag()) {
    job.request.top_logprobs = alternatives;
  } else if (alternatives > 0) {
    top.refuse("needs `logprobs` to be true");
  }
  job.request.starts_text = true;
  job.request.prompt = chat_prompt(body, model);
  job.prompt_field = "messages";
  job.writer = chat_writer(writer_options(body, model, job));
  return job;
}

Job read_completion(const Field& body, const ServedModel& model) {
  Job job = read_shared_fields(body, model);
  if (const Field field = body["logprobs"]) {
    job.request.top_logprobs = static_cast<int>(field.integer(0, kMaxTopLogprobs));
  }
  job.request.prompt = completion_prompt(body, model);
  job.prompt_field = "prompt";
  job.writer = completion_writer(writer_options(body, model, job));
  return job;
}

}  // namespace assay
