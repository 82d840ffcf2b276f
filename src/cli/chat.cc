#include <fmt/format.h>
#include <unistd.h>

#include <atomic>
#include <future>
#include <iostream>
#include <nlohmann/json.hpp>

#include "base/display.h"
#include "base/error.h"
#include "cli/commands.h"
#include "cli/signals.h"
#include "cli/startup.h"

namespace assay {
namespace {

class Conversation {
 public:
  explicit Conversation(const ChatOptions& options)
      : options_(options), model_(start_engine(options.model, options.answers, TemplateUse::required)) {
    clear();
  }

  void clear() {
    messages_ = Json::array();
    if (options_.system) messages_.push_back({{"role", "system"}, {"content", *options_.system}});
  }

  // Streams the answer to standard output. Throws `InputError`, and then forgets the question.
  Finish answer(const std::string& question) {
    Json messages = messages_;
    messages.push_back({{"role", "user"}, {"content", question}});
    Request request{.prompt = model_.tokenizer.encode(model_.chat_template->render(messages, Json::object(), true)),
                    .sampling = model_.sampling_defaults,
                    .max_tokens = options_.max_tokens,
                    .starts_text = true};
    request.sampling.seed = options_.seed;

    std::string text;
    const auto ended = std::make_shared<std::promise<Event>>();
    running_ = model_.engine->submit(std::move(request), [&text, ended](Event event) {
      text += event.text;
      std::cout << without_controls(event.text) << std::flush;
      if (event.finish) ended->set_value(std::move(event));
    });
    const Event last = ended->get_future().get();
    running_ = 0;
    std::cout << '\n' << std::flush;
    if (last.finish == Finish::error) throw InputError("{}", last.error);
    messages.push_back({{"role", "assistant"}, {"content", text}});
    messages_ = std::move(messages);
    return *last.finish;
  }

  // From any thread. Gives whether there was an answer to stop.
  bool stop_answer() {
    const RequestId id = running_;
    if (id != 0) model_.engine->cancel(id);
    return id != 0;
  }

 private:
  const ChatOptions& options_;
  ServedModel model_;
  Json messages_;
  std::atomic<RequestId> running_ = 0;
};

void converse(Conversation& conversation, bool on_terminal) {
  if (on_terminal) std::cerr << "\nCtrl-C stops an answer, /clear starts afresh, and Ctrl-D or /exit leaves.\n";
  for (std::string line;;) {
    if (on_terminal) std::cerr << "\n> ";
    if (!std::getline(std::cin, line)) break;
    if (line.ends_with('\r')) line.pop_back();
    if (line == "/exit") return;
    if (line == "/clear") conversation.clear();
    if (line.empty() || line == "/clear") continue;
    try {
      if (conversation.answer(line) == Finish::length) std::cerr << "(The answer reached its length limit.)\n";
    } catch (const InputError& error) {
      if (!on_terminal) throw;
      std::cerr << without_controls(error.what()) << " /clear starts afresh.\n";
    }
  }
  if (on_terminal) std::cerr << '\n';
}

}  // namespace

int chat(const ChatOptions& options) {
  const bool on_terminal = !options.prompt && isatty(STDIN_FILENO) != 0;
  std::optional<Conversation> conversation;
  std::atomic<bool> loaded = false;
  const SignalWatcher signals({SIGINT}, [&](int signal) {
    if (!loaded || !on_terminal) exit_for_signal(signal);
    if (!conversation->stop_answer()) std::cerr << "\n(Ctrl-D leaves.)\n> ";
  });
  conversation.emplace(options);
  loaded = true;
  if (options.prompt) {
    conversation->answer(*options.prompt);
  } else {
    converse(*conversation, on_terminal);
  }
  return 0;
}

}  // namespace assay
