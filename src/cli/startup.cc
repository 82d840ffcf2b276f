#include "cli/startup.h"

#include <algorithm>
#include <array>
#include <future>
#include <nlohmann/json.hpp>

#include "backend/audit.h"
#include "backend/backends.h"
#include "base/bounded_json.h"
#include "base/display.h"
#include "base/error.h"
#include "base/machine.h"
#include "certify/certificate.h"
#include "cli/adapter_files.h"
#include "cli/download.h"
#include "cli/draft_files.h"
#include "cli/log.h"
#include "cli/placement.h"
#include "cli/weight_meter.h"
#include "engine/logits.h"
#include "format/type_choices.h"
#include "model/quantize.h"

namespace assay {
namespace {

void tell_nobody(const StartupEvent& /*event*/) {}

std::size_t bytes_with(const ModelFiles& files, DataType quant) {
  return files.any_model(quant).program.weight_bytes();
}

Placement place_model(const ModelFiles& files, const Program& program, const DraftFiles* draft, const Devices& devices,
                      const ModelOptions& options) {
  const auto add_draft = [&](Placement& placement) {
    if (draft != nullptr) draft->make_room(placement, files.name(), program, options);
  };
  try {
    return place(files.name(), program, {}, devices, options, add_draft);
  } catch (const InputError&) {
    // Sizing an alternative builds the Program again, and only a refusal names one.
    std::vector<Alternative> alternatives;
    alternatives.reserve(kQuantChoices.size());
    for (const DataType type : kQuantChoices) {
      alternatives.push_back({fmt::format("--quant {}", info(type).name), bytes_with(files, type)});
    }
    return place(files.name(), program, alternatives, devices, options, add_draft);
  }
}

void audit_kernels(const Program& program, bool on_gpu, const ModelOptions& options, const StartupListener& tell) {
  const Audit audit = on_gpu ? audit_gpu(program) : audit_cpu(program, options.kv_type, options.isa);
  KernelsAudited audited;
  for (const auto& [kernel, target, passed, seconds] : audit)
    audited.kernels.push_back({kernel, target, passed, seconds});
  tell(audited);
  require_passed(audit);
  log_info(audit.empty() ? "Audit:    no kernels, since the scalar back end is the reference"
                         : fmt::format("Audit:    {} kernels agree with the scalar ones, in {:.0f} ms", audit.size(),
                                       total_seconds(audit) * 1000));
}

void log_model(const ModelFiles& files, const Model& model, const Placement& placement, const ModelOptions& options) {
  const DataType type = model.program.main_type();
  log_info(fmt::format("Model:    {} ({})", files.name(), model.program.family));
  log_info(
      fmt::format("Device:   {} ({})", placement.device == DeviceKind::cpu ? "cpu" : "cuda", placement.device_reason));
  log_info(fmt::format("Weights:  {} in {} ({})", display_bytes(model.program.weight_bytes()), info(type).name,
                       options.quant ? "--quant" : "as stored"));
  if (const std::optional<Pooling>& pooling = model.program.pooling) {
    log_info(fmt::format("Vectors:  {} wide, pooled by {}, {} ({})", model.program.hidden_width(),
                         name_of(pooling->kind), pooling->normalise ? "of length 1" : "not normalised",
                         options.pooling.empty() ? "the model's files" : "--pooling"));
  }
  if (!model.rope_choice.empty()) {
    log_info(fmt::format("RoPE:     {}, for up to {} tokens ({})", model.rope_choice, model.program.trained_context,
                         options.rope_scaling.empty() ? "--ctx" : "--rope-scaling"));
  }
  for (const std::string& notice : model.notices) log_warning(notice);
  if (placement.notice) log_warning(*placement.notice);
  if (placement.device == DeviceKind::cpu && !options.quant && !is_quantized(type) && !model.program.pooling) {
    Model quantised = model;  // Not from the files, which may be gone when a model is restored.
    quantize(quantised, DataType::q8_0);
    const std::size_t smaller = quantised.program.weight_bytes();
    log_info(fmt::format(
        "Hint:     --quant q8_0 would read {} for each token, and so decode up to {:.1f} times as fast",
        display_bytes(smaller), static_cast<double>(placement.weight_bytes) / static_cast<double>(smaller)));
  }
}

Sampling sampling_defaults(Sampling sampling, const AnswerOptions& flags, std::size_t vocabulary) {
  if (flags.no_generation_config) sampling = {};
  sampling.temperature = flags.temperature.value_or(sampling.temperature);
  sampling.top_k = flags.top_k.value_or(sampling.top_k);
  sampling.top_p = flags.top_p.value_or(sampling.top_p);
  sampling.min_p = flags.min_p.value_or(sampling.min_p);
  sampling.repetition_penalty = flags.repetition_penalty.value_or(sampling.repetition_penalty);
  sampling.presence_penalty = flags.presence_penalty.value_or(sampling.presence_penalty);
  sampling.frequency_penalty = flags.frequency_penalty.value_or(sampling.frequency_penalty);
  try {
    validate(sampling, vocabulary);
  } catch (const FieldError& error) {
    std::string flag = error.field();
    std::ranges::replace(flag, '_', '-');
    const std::string_view fault = error.what();
    throw InputError("The default {}; set another with --{}.", fault.substr(0, fault.size() - 1), flag);
  }
  return sampling;
}

void log_sampling(const Sampling& sampling, const AnswerOptions& flags) {
  log_info(fmt::format("Sampling: temperature {}, top_k {}, top_p {}, min_p {}, repetition_penalty {} (flags{})",
                       sampling.temperature, sampling.top_k, sampling.top_p, sampling.min_p,
                       sampling.repetition_penalty,
                       flags.no_generation_config ? " alone" : ", then the model's defaults"));
}

std::optional<ChatTemplate> load_template(const ModelFiles& files, const TemplateSource& source, const Json& variables,
                                          TemplateUse use) {
  if (source.text) return ChatTemplate(source, variables);
  if (use == TemplateUse::required) {
    throw InputError("{} has no chat template; choose an instruction-tuned model, or give --chat-template FILE.",
                     files.name());
  }
  log_warning("The model has no chat template, so it serves /v1/completions only; --chat-template gives it one");
  return std::nullopt;
}

void announce_pool(const DraftFiles* draft, const Placement& placement, const StartupListener& tell) {
  const PoolPlan& pool = placement.pool;
  log_info(fmt::format("KV pool:  {} tokens in {}, up to {} ({})", pool.pages * kPageTokens,
                       info(placement.capacity.kv_type).name, display_bytes(pool.page_bytes), pool.pool_reason));
  if (pool.window_pages > 0) {
    log_info(fmt::format("Windows:  layers with a window of {} tokens keep at most {} of those in all",
                         placement.capacity.window, pool.window_pages * kPageTokens));
  }
  if (!pool.snapshots_reason.empty()) {
    log_info(
        fmt::format("States:   {} snapshots of {}, for prefix hits ({}){}", pool.snapshots,
                    display_bytes(pool.snapshot_bytes), pool.snapshots_reason,
                    pool.state_bytes > 0 ? "; with the lanes' own, up to " + display_bytes(pool.state_bytes) : ""));
  }
  log_info(fmt::format("Context:  {} tokens ({})", pool.context, pool.context_reason));
  const std::uint64_t weight_bytes = placement.weight_bytes + (draft != nullptr ? draft->weight_bytes(placement) : 0);
  tell(Preflight{placement.room.kind, weight_bytes, pool.page_bytes + pool.state_bytes, placement.room.bytes});
}

EngineOptions limits_for(const Program& program, const Placement& placement, const ModelOptions& options) {
  std::optional<Embedder> embedder;
  if (program.pooling) embedder = {*program.pooling, program.hidden_width(), program.bidirectional()};
  return {.capacity = placement.capacity,
          .vocabulary = program.vocabulary(),
          .context = placement.pool.context,
          .lanes = options.lanes,
          .chunk = placement.capacity.rows - (program.bidirectional() ? 0 : options.lanes),
          .step_budget = std::chrono::milliseconds(options.step_budget_ms),
          .max_queue = options.max_queue,
          .queue_timeout = Seconds(options.queue_timeout),
          .embedder = embedder};
}

struct Plan {
  Placement placement;
  std::string target;  // For the fingerprint.
  CpuOptions cpu;
};

// The phases of device init and topology. `draft` may be null.
Plan make_plan(const ModelFiles& files, const Model& model, const DraftFiles* draft, const ModelOptions& options,
               const StartupListener& tell) {
  tell(PhaseEntered{Phase::device_init});
  const Devices devices = find_devices(options);

  tell(PhaseEntered{Phase::topology});
  const Placement placement = place_model(files, model.program, draft, devices, options);
  log_model(files, model, placement, options);
  announce_pool(draft, placement, tell);
  const bool on_gpu = placement.device == DeviceKind::cuda;
  return {placement,
          devices.gpu && on_gpu ? fmt::format("cuda sm_{}", devices.gpu->capability) : "cpu",
          {options.threads.value_or(usable_cores()), options.isa}};
}

// The phases from weight load to kernel audit.
RunningModel start(const Program& program, const Plan& plan, const ModelOptions& options, Taps taps,
                   const StartupListener& tell) {
  const Placement& placement = plan.placement;
  const bool on_gpu = placement.device == DeviceKind::cuda;
  tell(PhaseEntered{Phase::weight_load});
  WeightMeter meter(program, tell);
  // The hashing runs beside the packing. Before it, it would meet a cold disk with no bar; after it, the pages that it
  // maps would add to the peak of memory.
  std::future<Fingerprint> hashing = std::async(
      std::launch::async, [&] { return fingerprint_of(program, options.kv_type, plan.target, plan.cpu.threads); });
  Fingerprint fingerprint;
  LoadHooks hooks;
  hooks.on_rows = [&](WeightId id, std::size_t rows) { meter.add(id, rows); };
  hooks.on_loaded = [&] {
    fingerprint = hashing.get();
    log_info("Identity: " + fingerprint.text());
    tell(PhaseEntered{Phase::kv_cache});
  };
  std::unique_ptr<Backend> backend =
      on_gpu ? make_cuda_backend(program, placement.capacity, std::move(taps), hooks)
             : make_cpu_backend(program, placement.capacity, plan.cpu, std::move(taps), hooks);
  log_info("Back end: " + backend->description() +
           (on_gpu ? ""
                   : fmt::format(", from {} and {}", options.isa.empty() ? "the CPU's features" : "--isa",
                                 options.threads ? "--threads" : "the usable cores")));

  tell(PhaseEntered{Phase::kernel_audit});
  audit_kernels(program, on_gpu, options, tell);
  return {std::move(backend), limits_for(program, placement, options), placement.weight_bytes, std::move(fingerprint)};
}

std::unique_ptr<Drafter> start_drafter(const DraftFiles* draft, const Program& target, const Plan& plan,
                                       const ModelOptions& options) {
  if (target.pooling) return nullptr;
  if (draft != nullptr) {
    log_info(fmt::format("Drafts:   by {}, {} in {}, for up to {} tokens of context (--speculate)", draft->name(),
                         display_bytes(draft->weight_bytes(plan.placement)), info(draft->program().main_type()).name,
                         std::min(draft->program().trained_context, plan.placement.pool.context)));
    return draft->start(plan.placement, target, plan.cpu);
  }
  if (options.speculate == "off") {
    log_info("Drafts:   off (--speculate ngram would speed up answers that repeat their prompt)");
    return nullptr;
  }
  log_info("Drafts:   ngram (it needs no other model and changes no answer; --speculate off turns it off)");
  return make_ngram_drafter();
}

ResolvedModel resolve(const ModelOptions& options, const Listeners& listeners) {
  if (!options.isa.empty()) check_instruction_set(options.isa);
  for (const std::string& flag : options.adapters) NamedAdapter::parse(flag);
  if (!options.rope_scaling.empty()) RopeChoice::parse(options.rope_scaling);
  return find_or_download(options.model, {.quant = options.quant,
                                          .device = allowed_device(options),
                                          .listener = listeners.startup,
                                          .bytes_to_free = listeners.bytes_to_free});
}

ModelLoaded describe(const ServedModel& served, const Program& program, const RunningModel& running) {
  const EngineOptions& limits = running.limits;
  return {.name = served.name,
          .family = program.family,
          .weight_format = std::string(info(served.weight_format).name),
          .kv_type = std::string(info(limits.capacity.kv_type).name),
          .backend = running.backend->description(),
          .fingerprint = served.fingerprint.text(),
          .verdict = served.verdict ? std::optional<std::string>(name_of(*served.verdict)) : std::nullopt,
          .weight_bytes = running.weight_bytes,
          .context = limits.context,
          .kv_tokens = limits.capacity.pages * kPageTokens,
          .page_tokens = kPageTokens,
          .lanes = limits.lanes,
          .has_chat_template = served.chat_template.has_value(),
          .embeds = program.pooling.has_value()};
}

struct PreparedModel {
  ModelOptions options;
  AnswerOptions answers;
  VerdictLookup look_up;
  Listeners listeners;
  std::shared_ptr<const ModelFiles> files;
  Model model;
  GenerationConfig config;
  TemplateSource source;
  ServedModel without_engine;
  std::unique_ptr<const DraftFiles> draft;  // Or null.
};

// A swap must fail while it can still bring the old model back.
void try_one_token(Backend& backend, const Program& program, const std::string& name) {
  Batch batch;
  batch.add_span(std::array{Token{0}}, 0, std::array{PageId{0}});
  batch.output_rows = {0};
  backend.submit(batch);
  if (!all_finite(program.pooling ? backend.hidden(0, 1) : backend.logits(0, 1))) {
    throw InputError("{} computes numbers that are not finite; download it again, or run `assay certify` on it.", name);
  }
}

// The phases from device init to scheduler.
ServedModel start_prepared(const PreparedModel& prepared) {
  const auto& [options, answers, look_up, listeners, files, model, config, source, without_engine, draft] = prepared;
  const StartupListener tell = listeners.startup ? listeners.startup : tell_nobody;
  trim_heap();
  const Plan plan = make_plan(*files, model, draft.get(), options, tell);
  RunningModel running = start(model.program, plan, options, {}, tell);
  if (options.swapped_in) try_one_token(*running.backend, model.program, files->name());
  ServedModel served = without_engine;
  served.fingerprint = running.fingerprint;
  served.weight_format = model.program.main_type();
  served.quant = options.quant;
  served.rope_scaling = model.rope_choice;
  if (look_up) served.verdict = look_up(*files, served, source);

  tell(PhaseEntered{Phase::tokenizer});
  running.limits.end_tokens = config.all_end_tokens(served.tokenizer);
  running.limits.thinking = ThinkingTokens::of(served.tokenizer);

  tell(PhaseEntered{Phase::scheduler});
  running.limits.listener = listeners.engine;
  // A cancellation that was meant for a request of the last model must not find one of this model.
  static const auto last_id = running.limits.last_id;
  running.limits.last_id = last_id;
  const ModelLoaded loaded = describe(served, model.program, running);
  served.engine = std::make_shared<Engine>(std::move(running.backend), served.tokenizer, running.limits,
                                           start_drafter(draft.get(), model.program, plan, options));
  if (!model.program.pooling) log_sampling(served.sampling_defaults, answers);
  tell(loaded);
  return served;
}

}  // namespace

Json template_variables(const std::string& text) {
  Json variables = try_parse_json(text).value_or(Json());
  if (!variables.is_object()) {
    throw InputError(R"(--chat-template-kwargs must be a JSON object, such as '{{"enable_thinking": false}}'.)");
  }
  return variables;
}

ModelFiles open_model(const ModelOptions& options) { return ModelFiles(resolve(options, {}), options); }

RunningModel start_backend(const ModelFiles& files, const Model& model, const ModelOptions& options, Taps taps) {
  return start(model.program, make_plan(files, model, nullptr, options, tell_nobody), options, std::move(taps),
               tell_nobody);
}

ModelStarter prepare_engine(const ModelOptions& options, const AnswerOptions& answers, TemplateUse template_use,
                            const VerdictLookup& look_up, const Listeners& listeners) {
  const StartupListener tell = listeners.startup ? listeners.startup : tell_nobody;
  tell(PhaseEntered{Phase::model_resolve});
  // What the flags alone show to be wrong is said before any download.
  const auto variables = std::make_shared<const Json>(template_variables(answers.chat_template_kwargs));
  sampling_defaults({}, answers, 1);
  if (!answers.chat_template.empty()) TemplateSource().replace_text(answers.chat_template);
  const ResolvedModel resolved = resolve(options, listeners);
  const auto resolved_draft =
      has_draft_model(options) ? std::optional(resolve_draft_model(options, listeners.startup)) : std::nullopt;

  tell(PhaseEntered{Phase::config});
  const auto files = std::make_shared<const ModelFiles>(resolved, options);
  Model model = template_use == TemplateUse::required ? files->model(options.quant) : files->any_model(options.quant);
  const bool embeds = model.program.pooling.has_value();
  if (embeds && resolved_draft) {
    throw InputError("{} is an embedding model, which has no tokens to draft; drop --speculate.", files->name());
  }
  const GenerationConfig config = files->generation_config();
  const Sampling defaults = sampling_defaults(config.sampling, answers, model.program.vocabulary());

  // After the weights, the parse would add its peak of memory to theirs, and a bad file would waste their load.
  tell(PhaseEntered{.phase = Phase::tokenizer, .ahead = true});
  TemplateSource source = files->template_source();
  if (!answers.chat_template.empty()) source.replace_text(answers.chat_template);
  ServedModel served{options.alias.empty() ? files->name() : options.alias, files->tokenizer(),
                     embeds ? std::nullopt : load_template(*files, source, *variables, template_use), variables,
                     defaults};
  served.adapters = shelve_adapters(options.adapters, base_model(options.model, model.program), served.name);
  files->release_header();
  auto draft = resolved_draft
                   ? std::make_unique<const DraftFiles>(*resolved_draft, options, files->name(), served.tokenizer)
                   : nullptr;

  ModelOptions scheduled = options;
  scheduled.scheduled = true;
  const auto prepared = std::make_shared<const PreparedModel>(
      PreparedModel{scheduled, answers, look_up, listeners, files, std::move(model), config, std::move(source),
                    std::move(served), std::move(draft)});
  return [prepared] { return start_prepared(*prepared); };
}

ServedModel start_engine(const ModelOptions& options, const AnswerOptions& answers, TemplateUse template_use,
                         const Listeners& listeners) {
  return prepare_engine(options, answers, template_use, {}, listeners)();
}

}  // namespace assay
