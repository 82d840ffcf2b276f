// Declares every command and flag. This is the one file that includes CLI11, which is slow to compile.
#include <CLI/CLI.hpp>
#include <charconv>
#include <cstdlib>
#include <functional>

#include "base/error.h"
#include "cli/commands.h"
#include "cli/completions.h"
#include "cli/flag_sources.h"
#include "cli/manual.h"
#include "format/type_choices.h"
#include "program/adapter.h"

namespace assay {
namespace {

CLI::Validator whole_number(std::size_t least, std::size_t most) {
  return {[=](std::string& text) {
            std::size_t value = 0;
            const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
            if (error != std::errc() || end != text.data() + text.size() || value < least || value > most) {
              return fmt::format("'{}' is not a whole number from {} to {}", text, least, most);
            }
            text = std::to_string(value);  // CLI11 would take a leading zero for octal.
            return std::string();
          },
          ""};
}

template <class Value>
CLI::Option* add_count(CLI::App& command, const std::string& name, Value& value, std::size_t least, std::size_t most,
                       const std::string& help) {
  return command.add_option(name, value, help)->transform(whole_number(least, most))->type_name("N");
}

CLI::Option* add_counts(CLI::App& command, const std::string& name, std::vector<std::size_t>& values, std::size_t least,
                        std::size_t most, const std::string& help) {
  return add_count(command, name, values, least, most, help)
      ->delimiter(',')
      ->allow_extra_args(false)
      ->take_all()
      ->type_name("N,...");
}

CLI::Option* add_number(CLI::App& command, const char* name, double& value, double least, double most,
                        const char* help) {
  // CLI11's own range lets NaN through.
  const auto check = [=](const std::string& text) {
    const double parsed = std::strtod(text.c_str(), nullptr);
    return parsed >= least && parsed <= most ? "" : fmt::format("'{}' is not from {} to {}", text, least, most);
  };
  return command.add_option(name, value, help)->check(check);
}

template <class Target>
CLI::Option* add_type(CLI::App& command, const std::string& name, Target& target, std::span<const DataType> types,
                      const std::string& help) {
  std::vector<std::string> names;
  names.reserve(types.size());
  for (const DataType type : types) names.emplace_back(info(type).name);
  const auto set = [&target, types, names](const std::string& chosen) {
    target = types[std::ranges::find(names, chosen) - names.begin()];
  };
  return command.add_option_function<std::string>(name, set, help)
      ->transform(CLI::IsMember(names, CLI::ignore_case))
      ->type_name("TYPE");
}

constexpr const char* kModelHelp = "A Hugging Face id (org/name[@REVISION][:Q8_0]), a folder or a .gguf file";

void add_model(CLI::App& command, std::string& model, std::optional<DataType>& quant, const char* name = "MODEL") {
  CLI::Option* option = command.add_option(name, model, kModelHelp)->required();
  if (!option->get_positional()) option->type_name("MODEL");
  add_type(command, "--quant", quant, kQuantChoices, "Quantise the weights as they load");
}

void add_device(CLI::App& command, std::optional<DeviceKind>& device) {
  const auto set_device = [&device](const std::string& name) {
    device = name == "cpu" ? DeviceKind::cpu : name == "cuda" ? DeviceKind::cuda : DeviceKind::automatic;
  };
  command
      .add_option_function<std::string>("--device", set_device,
                                        "auto takes a GPU that the model fits, else the CPU [auto]")
      ->transform(CLI::IsMember({"cpu", "cuda", "auto"}, CLI::ignore_case))
      ->type_name("DEVICE");
}

constexpr std::size_t kMostTokens = 1 << 30;

template <class Target>
CLI::Option* add_kv_type(CLI::App& command, Target& kv_type) {
  return add_type(command, "--kv-type", kv_type, kKvChoices, "How the KV cache is stored");
}

void add_threads(CLI::App& command, ModelOptions& options) {
  add_count(command, "--threads", options.threads, 1, 1024, "CPU threads [the physical cores that may be used]");
}

void add_isa(CLI::App& command, ModelOptions& options) {
  command.add_option("--isa", options.isa,
                     "scalar, avx2, avx512, avx512-vnni, neon or neon-dot [the best that the CPU has]");
}

void add_machine_options(CLI::App& command, ModelOptions& options) {
  add_device(command, options.device);
  add_threads(command, options);
  add_isa(command, options);
  add_count(command, "--batch-tokens", options.batch_tokens, 1, 16384,
            "The most prompt tokens in one step [512; on a GPU 2048]");
}

void add_pooling(CLI::App& command, ModelOptions& options) {
  command
      .add_option("--pooling", options.pooling,
                  "Serve embeddings, pooled this way, from a model that has no sentence-transformers files; none "
                  "ignores those files")
      ->transform(CLI::IsMember({"mean", "first", "last", "none"}, CLI::ignore_case))
      ->type_name("HOW");
}

void add_rope_scaling(CLI::App& command, ModelOptions& options) {
  command
      .add_option("--rope-scaling", options.rope_scaling,
                  "A longer context by yarn:FACTOR[:ORIGINAL_TOKENS] or linear:FACTOR; for LongRoPE, short or long")
      ->type_name("HOW");
}

void add_model_options(CLI::App& command, ModelOptions& options) {
  add_model(command, options.model, options.quant);
  add_rope_scaling(command, options);
  add_kv_type(command, options.kv_type)->default_str("f16");
  add_machine_options(command, options);
}

void add_speculation(CLI::App& command, ModelOptions& options) {
  // Any other word names a model, which would be looked for on the hub.
  const auto plain_words = [](const std::string& value) -> std::string {
    const std::string word = CLI::ignore_case(value);
    if (word == "off" || word == "false" || word == "none") return "off";
    return word == "ngram" || word == "true" || word == "on" ? "ngram" : value;
  };
  command
      .add_option("--speculate", options.speculate, "Draft tokens from the request's own text, or with a smaller model")
      ->transform(plain_words)
      ->type_name("ngram|off|MODEL")
      ->capture_default_str();
}

void add_adapter(CLI::App& command, ModelOptions& options, const char* help) {
  command
      .add_option_function<std::string>(
          "--lora", [&options](const std::string& flag) { options.adapters = {flag}; }, help)
      ->type_name("PATH");
}

void add_json(CLI::App& command, bool& json) { command.add_flag("--json", json, "Print JSON"); }

void add_chat_template(CLI::App& command, std::string& file) {
  command.add_option("--chat-template", file, "A Jinja template in place of the model's")->type_name("FILE");
}

void add_template_variables(CLI::App& command, std::string& json) {
  command.add_option("--chat-template-kwargs", json, "Template variables, as a JSON object")->type_name("JSON");
}

void add_vault(CLI::App& command, std::string& folder) {
  command.add_option("--vault", folder, "Where references and verdicts are kept [in the user's data folder]")
      ->type_name("DIR");
}

CLI::Option* add_repeatable(CLI::App& command, const char* name, std::vector<std::string>& values, const char* help) {
  return command.add_option(name, values, fmt::format("{}; may be repeated", help))
      ->allow_extra_args(false)
      ->take_all();
}

constexpr const char* kAccessGroup = "Access";

// An empty value is kept, and refused later: a shell variable that is not set must not leave a server open.
void add_keys(CLI::App& command, KeyOptions& keys, const char* api_help, const char* admin_help) {
  const auto add = [&](const char* name, const char* type, const char* help, auto keep) {
    return command.add_option(name, CLI::callback_t(), help)->each(keep)->type_name(type)->group(kAccessGroup);
  };
  add("--api-key", "KEY", api_help, [&keys](const std::string& key) { keys.api_keys.push_back(key); })->take_all();
  add("--api-key-file", "FILE", "A file of such keys, one a line; may be repeated", [&keys](const std::string& file) {
    keys.api_key_files.push_back(file);
  })->take_all();
  add("--admin-key", "KEY", admin_help, [&keys](const std::string& key) { keys.admin_key = key; });
}

void add_access(CLI::App& command, ServeOptions& options) {
  add_keys(command, options.keys, "A key that clients must send; may be repeated",
           "The key that may load models and cancel requests");
  add_repeatable(command, "--cors-origin", options.cors_origins, "A web page's origin that may call the server, or *")
      ->delimiter(',')
      ->type_name("ORIGIN")
      ->group(kAccessGroup);
  add_repeatable(command, "--allowed-host", options.allowed_hosts, "A name by which the server may be reached, or *")
      ->delimiter(',')
      ->type_name("NAME")
      ->group(kAccessGroup);
  add_count(command, "--max-connections", options.max_connections, 1, 1'000'000, "Open at once; more get 429")
      ->capture_default_str()
      ->group(kAccessGroup);
}

void add_probe_options(CLI::App& command, ProbeOptions& options, const char* recorder_help) {
  const auto set_recorder = [&options](const std::string& name) {
    options.recorder = name == "scalar" ? Recorder::scalar : Recorder::transformers;
  };
  command.add_option_function<std::string>("--with", set_recorder, recorder_help)
      ->transform(CLI::IsMember({"scalar", "transformers"}, CLI::ignore_case))
      ->type_name("WHO");
  add_repeatable(command, "--prompt", options.prompts, "A text to probe with, beside the built-in ones");
  command.add_option("--python", options.python, "A Python that has transformers and torch")
      ->type_name("PROGRAM")
      ->capture_default_str();
}

void add_answer_options(CLI::App& command, ModelOptions& model, AnswerOptions& options) {
  add_count(command, "--ctx", model.context, 2, kMostTokens, "Tokens a request [the trained length, cut to the pool]");
  add_count(command, "--kv-tokens", model.kv_tokens, 2, kMostTokens, "The shared KV pool [from the free memory]");
  add_chat_template(command, options.chat_template);
  add_template_variables(command, options.chat_template_kwargs);
  const char* group = "Sampling defaults";
  command.add_flag("--no-generation-config", options.no_generation_config, "Ignore the model's own sampling defaults")
      ->group(group);
  command.add_option("--temperature", options.temperature, "0 is greedy")->group(group);
  add_count(command, "--top-k", options.top_k, 0, kMostTokens, "0 turns it off")->group(group);
  command.add_option("--top-p", options.top_p, "1 turns it off")->group(group);
  command.add_option("--min-p", options.min_p, "0 turns it off")->group(group);
  command.add_option("--repetition-penalty", options.repetition_penalty, "1 turns it off")->group(group);
  command.add_option("--presence-penalty", options.presence_penalty, "0 turns it off")->group(group);
  command.add_option("--frequency-penalty", options.frequency_penalty, "0 turns it off")->group(group);
}

void add_recipe(CLI::App& command, Recipe& recipe) {
  const char* group = "Recipe";
  const auto count = [&](const char* name, auto& value, std::size_t least, std::size_t most, const char* help) {
    return add_count(command, name, value, least, most, help)->group(group);
  };
  const auto number = [&](const char* name, double& value, double least, double most, const char* help) {
    return add_number(command, name, value, least, most, help)->type_name("X")->group(group);
  };
  count("--rank", recipe.rank, 1, kMostRank, "Of each projection's update")->capture_default_str();
  number("--alpha", recipe.alpha, 1e-6, 1e6, "The update is scaled by this over the rank [twice the rank]");
  number("--lr", recipe.lr, 1e-12, 1e30, "The highest learning rate")->capture_default_str();
  count("--epochs", recipe.epochs, 1, 1'000'000, "Passes over the examples")->capture_default_str();
  count("--batch", recipe.batch, 1, 1'000'000, "Examples a step; more take no more memory")->capture_default_str();
  count("--seed", recipe.seed, 0, SIZE_MAX, "Decides the start, the split and the order")->capture_default_str();
  number("--warmup", recipe.warmup, 0, 1, "The share of the steps in which the rate rises")->capture_default_str();
  number("--weight-decay", recipe.weight_decay, 0, 100, "AdamW's")->capture_default_str();
  number("--clip", recipe.clip, 0, 1e30, "The gradient's greatest length; 0 for any")->capture_default_str();
  number("--val-split", recipe.val_split, 0, 0.9, "Without --val, the share of the rows that is held out")
      ->capture_default_str();
  count("--eval-every", recipe.eval_every, 1, kMostTokens, "Steps between validations [a tenth of the run]");
  count("--max-length", recipe.max_length, 2, kMostTokens, "Longer examples are left out")->capture_default_str();
}

void add_training(CLI::App& command, TrainOptions& options) {
  add_model(command, options.model.model, options.model.quant);
  command.add_option("--data", options.data, "The examples, as JSON Lines or a JSON array")
      ->type_name("FILE")
      ->required();
  command.add_option("-o,--output", options.output, "The folder for the adapter, the checkpoint and the log")
      ->check([](const std::string& path) { return path.empty() ? "the folder's name is empty" : ""; })
      ->type_name("DIR")
      ->required();
  command.add_option("--val", options.validation, "Examples for validation")->type_name("FILE");
  command.add_flag("--skip-bad-rows", options.skip_bad_rows,
                   "Leave out the rows that cannot be learned, and count them");
  add_count(command, "--save-every", options.save_every, 1, kMostTokens, "Steps between checkpoints")
      ->capture_default_str();
  CLI::Option* resume = command.add_flag("--resume", options.resume, "Go on from the folder's checkpoint");
  command.add_flag("--force", options.force, "Replace the run that is in the folder")->excludes(resume);
  command.add_flag("--recompute", options.recompute, "Keep few activations, and compute the others twice");
  add_count(command, "--batch-tokens", options.model.batch_tokens, 1, 16384,
            "Tokens that are computed at a time [512; on a GPU 2048; at least the longest example]");
  add_device(command, options.model.device);
  add_threads(command, options.model);
  add_isa(command, options.model);
  add_rope_scaling(command, options.model);
  add_chat_template(command, options.chat_template);
  add_template_variables(command, options.chat_template_kwargs);
  command.add_flag("--no-tui", options.no_tui, "Print the progress on a terminal too, and show no live view");
  add_json(command, options.json);
  add_recipe(command, options.recipe);
}

CommandSyntax syntax_of(const CLI::App& command) {
  CommandSyntax syntax{command.get_name(), command.get_description(), command.get_footer()};
  for (const CLI::Option* option : command.get_options()) {
    ArgumentSyntax argument{
        .value = value_syntax(option->get_items_expected_max() > 0 ? option->get_type_name() : ""),
        .help = option->get_description(),
        .default_value = option->get_default_str(),
        .group = option->get_group() == command.get_help_ptr()->get_group() ? "" : option->get_group(),
        .required = option->get_required(),
        .repeats = option->get_multi_option_policy() == CLI::MultiOptionPolicy::TakeAll};
    // An operand has its name for a type. It may be a flag as well.
    if (option->get_positional()) {
      const std::string choices = argument.value.choices.empty() ? "" : ":" + option->get_type_name();
      argument.value = value_syntax(option->get_name(true) + choices);
      syntax.operands.push_back(argument);
    }
    if (option->get_lnames().empty()) continue;
    argument.name = option->get_lnames().front();
    if (!option->get_snames().empty()) argument.letter = option->get_snames().front();
    syntax.flags.push_back(argument);
  }
  return syntax;
}

ProgramSyntax program_syntax(const CLI::App& app) {
  ProgramSyntax program{ASSAY_VERSION, syntax_of(app)};
  for (const CLI::App* command : app.get_subcommands({})) program.commands.push_back(syntax_of(*command));
  return program;
}

void set_unless_given(CLI::App& command, const std::vector<FlagValue>& values) {
  for (const auto& [flag, value, source] : values) {
    CLI::Option& option = *command.get_option(flag);
    if (option.count() > 0) continue;
    try {
      option.add_result(value)->run_callback();
    } catch (const CLI::Error& error) {
      throw InputError("{} has a bad value ({}); mend or remove it.", source, error.what());
    }
  }
}

}  // namespace

int run_command_line(int argc, const char* const* argv) {
  CLI::App app("Assay runs open language models, with the same answer under any load.", "assay");
  app.set_version_flag("--version", "assay " ASSAY_VERSION);
  app.footer("Each flag can also be set as ASSAY_NAME_OF_FLAG, or in the TOML file that --config names.");
  app.require_subcommand(0, 1);
  app.option_defaults()->take_last();

  std::map<const CLI::App*, std::function<int()>> actions;
  std::string config;
  const auto add_command = [&](const char* name, const char* help, auto action, const auto& options) -> CLI::App& {
    CLI::App* command = app.add_subcommand(name, help);
    command->add_option("--config", config, "A TOML file of flags")->type_name("FILE");
    actions[command] = [action, &options] { return action(options); };
    return *command;
  };

  ServeOptions serving;
  CLI::App& server = add_command("serve", "Serve a model over OpenAI's and Anthropic's APIs", serve, serving);
  server.add_option("--host", serving.host, "The address to listen on")->capture_default_str();
  add_count(server, "--port", serving.port, 0, 65535, "0 takes any free one")->capture_default_str();
  server.add_option("--alias", serving.model.alias, "The model's name in the API");
  add_count(server, "--lanes", serving.model.lanes, 1, 4096, "Requests that run at once")->capture_default_str();
  add_count(server, "--snapshots", serving.model.snapshots, 0, 65536,
            "Places to resume from, for windows and recurrent layers [4 a lane, within memory]");
  add_count(server, "--step-budget-ms", serving.model.step_budget_ms, 1, 3'600'000,
            "The gap between tokens that prefill may cause")
      ->capture_default_str();
  add_count(server, "--max-queue", serving.model.max_queue, 0, 1'000'000, "Requests that may wait; more get 429")
      ->capture_default_str();
  add_number(server, "--queue-timeout", serving.model.queue_timeout, 0.001, 1e6,
             "How long a request may wait; then it gets 503")
      ->type_name("SECONDS")
      ->capture_default_str();
  server.add_flag("--require-certified", serving.require_certified, "Refuse a model that is not certified");
  server.add_flag("--no-tui", serving.no_tui, "Print the log on a terminal too, and show no dashboard");
  server.add_option("--log-format", serving.log_format, "json also turns the dashboard off")
      ->transform(CLI::IsMember({"text", "json"}, CLI::ignore_case))
      ->type_name("FORMAT")
      ->capture_default_str();
  add_vault(server, serving.vault);
  add_access(server, serving);
  add_model_options(server, serving.model);
  add_repeatable(server, "--lora", serving.model.adapters, "An adapter, which requests pick by its name")
      ->type_name("NAME=PATH");
  add_pooling(server, serving.model);
  add_speculation(server, serving.model);
  add_answer_options(server, serving.model, serving.answers);

  TopOptions looking;
  CLI::App& dashboard = add_command("top", "Show the dashboard of a running server", top, looking);
  dashboard.add_option("URL", looking.url, "The server")->capture_default_str();
  add_repeatable(dashboard, "--watch", looking.watch, "A training log or a folder of them, in one more tab")
      ->type_name("PATH");
  add_keys(dashboard, looking.keys, "The key to send", "The key with which to load models and cancel requests");
  add_json(dashboard, looking.json);

  WatchOptions watching;
  CLI::App& watcher = add_command("watch", "Show training runs live, from their logs", watch, watching);
  watcher.add_option("PATH", watching.paths, "A log, a folder with logs, or - for a pipe")->required()->take_all();
  watcher.add_flag("--once", watching.once, "Print a summary and exit");
  watcher.add_flag("--json", watching.json, "Print the summary as JSON, and exit");
  watcher.add_option("--svg", watching.svg, "Save the curves, print the summary and exit")->type_name("FILE");

  ChatOptions chatting;
  CLI::App& talk = add_command("chat", "Talk with a model in the terminal", chat, chatting);
  talk.add_option("-p,--prompt", chatting.prompt, "Answer this once, and exit");
  talk.add_option("--system", chatting.system, "The system message");
  add_count(talk, "--max-tokens", chatting.max_tokens, 1, kMostTokens, "The longest answer");
  add_count(talk, "--seed", chatting.seed, 0, SIZE_MAX, "Makes the answers repeatable");
  add_model_options(talk, chatting.model);
  add_adapter(talk, chatting.model, "An adapter to answer with");
  add_speculation(talk, chatting.model);
  add_answer_options(talk, chatting.model, chatting.answers);

  BenchOptions benching;
  CLI::App& timer = add_command("bench", "Measure speed beside this machine's limits, or perplexity", bench, benching);
  add_count(timer, "--prefill", benching.prefill, 0, kMostTokens, "Tokens of prompt; 0 skips it")
      ->capture_default_str();
  add_count(timer, "--decode", benching.decode, 0, kMostTokens, "Tokens to generate; 0 skips it")
      ->capture_default_str();
  add_count(timer, "--repeat", benching.repeat, 1, 1000, "Timed runs of each")->capture_default_str();
  add_counts(timer, "--streams", benching.streams, 1, 4096, "Streams that decode at once, for each row [1]");
  add_counts(timer, "--depths", benching.depths, 0, kMostTokens, "Tokens already in the context, for each row [0]");
  timer.add_flag("--no-limits", benching.no_limits, "Do not measure the machine's bandwidth and arithmetic");
  CLI::Option* scored =
      timer.add_option("--perplexity", benching.perplexity, "Score this text, and time nothing")
          ->check([](const std::string& path) { return path.empty() ? "the file's name is empty" : ""; })
          ->type_name("FILE");
  add_count(timer, "--chunk", benching.model.context, 3, kMostTokens, "With --perplexity, the tokens of a chunk [512]")
      ->needs(scored);
  timer.add_option("--base", benching.base, "With --perplexity, also the KL divergence from this model")
      ->type_name("MODEL");
  add_json(timer, benching.json);
  timer.footer("With none of --prefill, --decode, --streams and --depths, it runs a short sweep of streams and depth.");
  actions[&timer] = [&] {
    if (benching.streams.empty() && timer.count("--prefill") + timer.count("--decode") > 0) benching.streams = {1};
    return bench(benching);
  };
  add_model_options(timer, benching.model);
  add_speculation(timer, benching.model);
  for (const char* timed : {"--prefill", "--decode", "--repeat", "--streams", "--depths", "--speculate"})
    scored->excludes(timed);

  PullOptions pulling;
  CLI::App& download = add_command("pull", "Download a model, or check and update the cached one", pull, pulling);
  add_model(download, pulling.model, pulling.quant);
  add_device(download, pulling.device);
  download.add_flag("--skip-checks", pulling.skip_checks, "Download even what this machine cannot run");
  add_json(download, pulling.json);

  ListOptions listing;
  add_json(add_command("list", "Show the models on disk", list, listing), listing.json);

  RecordOptions recording;
  CLI::App& recorder = add_command("record", "Write a reference trace of a model", record, recording);
  add_model(recorder, recording.model.model, recording.model.quant);
  recorder.add_option("-o,--output", recording.output, "The trace to write")->type_name("TRACE")->required();
  recorder.add_flag("--force", recording.force, "Replace a file that is there");
  add_probe_options(recorder, recording.probes, "Who computes it [scalar]");
  add_kv_type(recorder, recording.model.kv_type)->default_str("f32");
  add_rope_scaling(recorder, recording.model);
  add_threads(recorder, recording.model);
  add_chat_template(recorder, recording.chat_template);
  add_json(recorder, recording.json);

  CertifyOptions certifying;
  CLI::App& judge = add_command("certify", "Compare a model with a reference, layer by layer", certify, certifying);
  judge.add_option("--against", certifying.against, "The reference [the vault's best, or a new one]")
      ->type_name("TRACE");
  judge.add_option("--html", certifying.html, "Write the report as one page")->type_name("FILE");
  add_probe_options(judge, certifying.probes, "Record a new reference with this [transformers, where it can]");
  add_model_options(judge, certifying.model);
  add_chat_template(judge, certifying.chat_template);
  add_vault(judge, certifying.vault);
  add_json(judge, certifying.json);

  VerifyOptions verifying;
  CLI::App& checker = add_command("verify", "Check an answer against its receipt", verify, verifying);
  checker
      .add_option("RECEIPT", verifying.receipt, "A file with a receipt or a whole response, or - for standard input")
      ->required();
  add_model(checker, verifying.model.model, verifying.model.quant, "--model");
  add_adapter(checker, verifying.model, "The adapter that answered");
  add_kv_type(checker, verifying.kv_type);
  add_machine_options(checker, verifying.model);
  add_json(checker, verifying.json);

  TrainOptions training;
  CLI::App& trainer = add_command("train", "Fine-tune a LoRA adapter on your own examples", train, training);
  add_training(trainer, training);
  actions[&trainer] = [&] {
    for (const ArgumentSyntax& flag : syntax_of(trainer).flags) {
      if (trainer.count("--" + flag.name) > 0) training.given.insert(flag.name);
    }
    return train(training);
  };

  VaultOptions keeping;
  CLI::App& keeper = add_command("vault", "Show and change the stored references and verdicts", vault, keeping);
  keeper.add_option("ACTION", keeping.action)
      ->check(CLI::IsMember({"list", "show", "import", "export", "remove"}))
      ->required();
  keeper.add_option("SUBJECT", keeping.subject, "An id from the list or a model's name; for import, a trace");
  keeper.add_option("FILE,-o,--output", keeping.output, "Where export writes the trace");
  keeper.add_flag("--force", keeping.force, "Let export replace a file that is there");
  add_vault(keeper, keeping.vault);
  add_json(keeper, keeping.json);

  DoctorOptions examining;
  CLI::App& examiner =
      add_command("doctor", "Show what this machine offers, and audit every kernel", doctor, examining);
  add_vault(examiner, examining.vault);
  add_json(examiner, examining.json);

  // These two take no --config: the build runs them, and no setting of the user's may fail it.
  const auto print = [&app](auto write) {
    fmt::print("{}", write(program_syntax(app)));
    return 0;
  };
  std::string shell;
  CLI::App* completer = app.add_subcommand("completions", "Print a shell's completion script");
  completer->add_option("SHELL", shell)->check(CLI::IsMember({"bash", "zsh", "fish"}))->required();
  actions[completer] = [&] {
    return print(shell == "bash" ? bash_completions : shell == "zsh" ? zsh_completions : fish_completions);
  };
  actions[app.add_subcommand("manual", "Print the man page")] = [&] { return print(manual_page); };

  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& request) {
    return app.exit(request);
  } catch (const CLI::ParseError& error) {
    const auto chosen = app.get_subcommands();
    if (chosen.empty() && argc > 1) throw InputError("There is no command '{}'; see `assay --help`.", argv[1]);
    throw InputError("{}; see `assay {}--help`.", error.what(), chosen.empty() ? "" : chosen.front()->get_name() + " ");
  }
  if (app.get_subcommands().empty()) {
    fmt::print(stderr, "{}", app.help());
    return 2;
  }
  CLI::App& command = *app.get_subcommands().front();
  const CommandSyntax syntax = syntax_of(command);
  set_unless_given(command, flags_in_environment(syntax));
  if (!config.empty()) set_unless_given(command, flags_in_file(program_syntax(app), syntax, config));
  return actions.at(&command)();
}

}  // namespace assay
