#include "server/prompt.h"

#include <nlohmann/json.hpp>

#include "base/display.h"
#include "base/error.h"
#include "server/json_body.h"

namespace assay {
namespace {

// Prose has about 4 bytes a token. Up to the floor, a prompt that is too long is told its exact number of tokens.
constexpr std::size_t kMaxBytesPerToken = 32;
constexpr std::size_t kTextLimitFloor = 2'000'000;

void check_size(std::string_view text, const char* field, const ServedModel& model) {
  const std::size_t context = model.engine->options().context;
  if (text.size() <= std::max(kTextLimitFloor, kMaxBytesPerToken * context)) return;
  throw FieldError(field,
                   fmt::format("The prompt has {} of text, but the maximum context length is {} tokens; shorten it.",
                               display_bytes(text.size()), context),
                   "context_length_exceeded");
}

// A template may drop a message whose role it does not know, so only the common roles reach it.
std::string read_role(const Field& field) {
  const std::string& role = field.text();
  if (role == "developer") return "system";
  if (role != "system" && role != "user" && role != "assistant" && role != "tool") {
    field.refuse("must be system, developer, user, assistant or tool");
  }
  return role;
}

std::string read_content(const Field& content) {
  if (content.is_text()) return content.text();
  if (!content.is_array()) content.refuse_type("a string or an array of text parts");
  std::string text;
  for (std::size_t i = 0; i < content.size(); ++i) {
    const Field part = content.at(i);
    const std::string type = part["type"].text();
    if (type != "text" && type != "refusal") part["type"].refuse_unsupported("input other than text", "send text only");
    if (i > 0) text += '\n';
    text += part[type].text();
  }
  return text;
}

// The API carries a call's arguments as JSON text, and templates expect the object.
Json read_tool_call(const Field& field) {
  Json call = field.object();
  if (const Field arguments = field["function"]["arguments"]; arguments.is_text()) {
    try {
      call["function"]["arguments"] = parse_json_body(arguments.text());
    } catch (const InputError&) {
      // A model once wrote this text. Refusing it would fail every later turn of the conversation.
      return call;
    }
  }
  return call;
}

// Templates ask whether a key is there, as in `'tool_calls' in message`, so keys that hold nothing are left out.
Json read_message(const Field& field) {
  Json::object_t members;
  members.reserve(field.object().size() + 2);
  for (const auto& [key, value] : field.object().items()) {
    if (!value.is_null() && key != "tool_calls") members.emplace_back(key, value);
  }
  const std::string role = read_role(field["role"]);
  members["role"] = role;
  members["content"] = role == "assistant" && !field["content"] ? "" : read_content(field["content"]);
  const Field calls = field["tool_calls"];
  Json read_calls;
  for (std::size_t i = 0; i < calls.size(); ++i) read_calls.push_back(read_tool_call(calls.at(i)));
  if (!read_calls.empty()) members["tool_calls"] = std::move(read_calls);
  return members;
}

Json read_messages(const Field& field) {
  if (!field.is_array()) field.refuse_type("an array of messages");
  if (field.size() == 0) field.refuse("is empty; send at least one message");
  Json messages = Json::array();
  for (std::size_t i = 0; i < field.size(); ++i) messages.push_back(read_message(field.at(i)));
  return messages;
}

bool allows_tools(const Field& choice) {
  if (!choice) return true;
  if (choice.json().is_object() || choice.json() == "required") {
    choice.refuse_unsupported("a forced tool call", R"(use "auto" or "none")");
  }
  if (choice.json() != "auto" && choice.json() != "none") choice.refuse(R"(must be "auto" or "none")");
  return choice.json() == "auto";
}

Json read_variables(const Field& body) {
  const Field given = body["chat_template_kwargs"];
  Json variables = given ? given.object() : Json::object();
  const Field tools = body["tools"];
  Json offered;
  for (std::size_t i = 0; i < tools.size(); ++i) offered.push_back(tools.at(i).object());
  if (allows_tools(body["tool_choice"]) && !offered.empty()) variables["tools"] = std::move(offered);
  return variables;
}

}  // namespace

std::vector<Token> text_prompt(std::string_view text, bool add_special, const ServedModel& model) {
  check_size(text, "prompt", model);
  return model.tokenizer.encode(text, add_special);
}

std::vector<Token> chat_prompt(const Field& body, const ServedModel& model) {
  if (!model.chat_template) {
    throw FieldError("messages", fmt::format("{} has no chat template; send a prompt to /v1/completions, or start the "
                                             "server with --chat-template FILE.",
                                             model.name));
  }
  if (const Field field = body["continue_final_message"]; field.flag()) {
    field.refuse_unsupported("the last message to be continued");
  }
  if (const Field field = body["chat_template"]) {
    field.refuse_unsupported("a template of its own", "start the server with --chat-template FILE");
  }
  const Json messages = read_messages(body["messages"]);
  const Json variables = read_variables(body);
  const bool add_generation_prompt = body["add_generation_prompt"].flag(true);
  MarkedText rendered;
  try {
    rendered = model.chat_template->render(messages, variables, add_generation_prompt);
  } catch (const InputError& error) {
    throw FieldError("messages", error.what());
  }
  check_size(rendered.text, "messages", model);
  return model.tokenizer.encode(rendered);
}

}  // namespace assay
