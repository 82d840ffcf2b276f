#include <fmt/format.h>
#include <unistd.h>

#include <atomic>
#include <nlohmann/json.hpp>

#include "backend/audit.h"
#include "backend/backends.h"
#include "base/display.h"
#include "base/error.h"
#include "base/machine.h"
#include "cli/adapter_files.h"
#include "cli/commands.h"
#include "cli/log.h"
#include "cli/placement.h"
#include "cli/screen.h"
#include "cli/signals.h"
#include "cli/startup.h"
#include "cli/train_plan.h"
#include "train/data_set.h"
#include "train/run_folder.h"
#include "train/trainer.h"
#include "tui/dashboard.h"
#include "tui/training/watch_screen.h"
#include "tui/training/watchlist.h"

namespace assay {
namespace {

// A line for each validation, and for a step every few seconds.
class ProgressLines {
 public:
  void write(const RunPlace& place, const TrainingEvent& event) {
    const std::string where = fmt::format("Step {} of {}", place.step, place.total_steps);
    if (const auto* validated = std::get_if<Validated>(&event))
      log_info(fmt::format("{}: validation loss {:.4f}", where, validated->loss));
    const auto* step = std::get_if<StepTaken>(&event);
    if (step == nullptr || (place.seconds < next_ && place.step < place.total_steps)) return;
    next_ = place.seconds + 5;
    log_info(fmt::format("{}: loss {:.4f}, learning rate {:.3g}, {:.0f} tokens/s", where, step->loss,
                         step->learning_rate, step->tokens_per_second));
  }

 private:
  double next_ = 0;
};

CpuOptions training_cpu(const ModelOptions& options) {
  const std::string isa = options.isa.empty() ? instruction_sets().front() : options.isa;
  check_instruction_set(isa);
  if (isa == "scalar") throw InputError("Training needs AVX2 or NEON; drop --isa scalar, or use another machine.");
  return {options.threads.value_or(usable_cores()), isa};
}

// `stored` is empty in a new run.
void require_unchanged(std::string& stored, const std::string& digest, const std::string& folder, const char* fault) {
  if (!stored.empty() && stored != digest)
    throw InputError("The run in {} was started with {}; give the same again, or start another run.", folder, fault);
  stored = digest;
}

void report_end(const TrainOptions& options, const RunEnd& end, const Checkpoint& state) {
  if (options.json) {
    constexpr const char* kEnds[] = {"completed", "stopped", "failed"};
    const Json report{{"status", kEnds[end.kind]},
                      {"output", options.output},
                      {"step", end.place.step},
                      {"total_steps", end.place.total_steps},
                      {"saved_step", or_null(end.saved_step)},
                      {"loss", or_null(end.loss)},
                      {"first_val_loss", or_null(state.first_val_loss)},
                      {"best_val_loss", state.best ? Json(state.best->loss) : Json()},
                      {"best_step", state.best ? Json(state.best->step) : Json()},
                      {"seconds", end.place.seconds}};
    return fmt::print("{}\n", to_json_text(report));
  }
  const std::string folder = on_one_line(options.output);
  if (end.kind == RunEnd::stopped) {
    return fmt::print("Stopped after step {} of {}. The same command with --resume goes on from there.\n",
                      end.place.step, end.place.total_steps);
  }
  if (end.kind == RunEnd::diverged) return;
  fmt::print("Took {} steps in {:.0f} s. ", end.place.step, end.place.seconds);
  if (state.best) {
    fmt::print("The validation loss was lowest at step {}: {:.4f}{}. That adapter is in {}.\n", state.best->step,
               state.best->loss,
               state.first_val_loss ? fmt::format(", beside the base's {:.4f}", *state.first_val_loss) : "", folder);
  } else {
    fmt::print("The adapter is in {}.\n", folder);
  }
}

}  // namespace

int train(const TrainOptions& options) {
  const bool shows_view = !options.json && !options.no_tui && can_show_dashboard();
  std::signal(SIGPIPE, SIG_IGN);  // A reader of the progress that goes away must not end the run.

  // A signal stops a run at a checkpoint. Before the run there is nothing to save, and a second one means "now".
  Screen screen;
  RunControl control;
  std::atomic<bool> can_save = false;
  std::atomic<int> stop_status = 0;
  const SignalWatcher signals(ending_signals(true), [&](int signal) {
    if (can_save && (stop_status.exchange(status_for_signal(signal)) == 0 || signal == SIGHUP)) return control.stop();
    screen.close();
    exit_for_signal(signal);
  });

  const Start start = options.resume ? Start::resume : options.force ? Start::force : Start::fresh;
  std::optional<Checkpoint> resumed = inspect_run_folder(options.output, start);
  if (options.resume && !resumed) log_warning(fmt::format("{} has no checkpoint, so the run starts", options.output));
  const Recipe recipe = choose_recipe(options, resumed ? &*resumed : nullptr);
  // Each device rounds in its own way, so a run stays on its own unless it is told to move.
  TrainOptions placed = options;
  if (resumed && !allowed_device(options.model))
    placed.model.device = resumed->on_gpu ? DeviceKind::cuda : DeviceKind::cpu;
  Checkpoint state = std::move(resumed).value_or(Checkpoint{});
  state.recipe = recipe;
  const CpuOptions cpu = training_cpu(options.model);
  // A data file that cannot be read is refused before any download.
  for (const std::string& path : {options.data, options.validation.value_or(options.data)}) const MappedFile file(path);

  const ModelFiles files = open_model(options.model);
  const Model model = files.any_model(options.model.quant);
  const BaseModel base = base_model(options.model.model, model.program);
  require_adaptable(base);
  log_info(fmt::format("Model:    {} ({}), {} in {}", files.name(), model.program.family,
                       display_bytes(model.program.weight_bytes()), info(model.program.main_type()).name));
  for (const std::string& notice : model.notices) log_warning(notice);
  const TrainingData data = read_training_data(options, recipe, state.started, files, model.program);
  files.release_header();
  trim_heap();
  require_unchanged(state.model, fingerprint_of(model.program, DataType::f32, "cpu", cpu.threads).model, options.output,
                    "another model, --quant or --rope-scaling");
  require_unchanged(state.data, digest_of(data.training, data.validation).hex(), options.output,
                    "other examples, or another chat template");

  const TrainingPlan plan = plan_training(placed, recipe, data, model.program);
  if (state.step > 0 && state.on_gpu != plan.on_gpu)
    log_warning("The run moves to another device, so its adapter will differ from that of an unbroken run");
  state.on_gpu = plan.on_gpu;
  require_passed(plan.on_gpu ? audit_gpu(plan.program) : audit_cpu(plan.program, plan.capacity.kv_type, cpu.isa));
  const std::unique_ptr<Backend> backend =
      plan.on_gpu ? make_cuda_backend(plan.program, plan.capacity) : make_cpu_backend(plan.program, plan.capacity, cpu);
  log_info("Back end: " + backend->description());
  Lessons lessons(*backend, plan.capacity);

  const RunFolder folder(options.output, start, base, recipe);
  tui::Watchlist logs({folder.log_path().string()});
  Screen::Showing showing;
  ProgressLines lines;
  const auto listen = [&](const RunPlace& place, const TrainingEvent& event) {
    folder.log(place, event);
    lines.write(place, event);
    if (!shows_view || showing) return;
    showing = screen.open([&](const std::stop_token& close) {
      tui::show_training(logs, close, {[] { kill(getpid(), SIGINT); }, [&] { control.toggle_pause(); }});
    });
  };
  can_save = true;
  const RunEnd end = run_training(
      model.program, lessons,
      {data.training, data.validation, options.save_every, std::bind_front(&RunFolder::save, &folder), listen}, control,
      state);
  showing.reset();

  if (state.best && state.first_val_loss && state.best->loss >= *state.first_val_loss)
    log_warning("No step has beaten the base model in validation; try another --lr, or more examples");
  report_end(options, end, state);
  if (end.kind != RunEnd::diverged) return end.kind == RunEnd::stopped ? stop_status.load() : 0;
  log_fatal(fmt::format(
                "The loss is not finite after step {}, so the run has failed; {}.", end.place.step,
                end.saved_step
                    ? fmt::format("its checkpoint of step {} is kept, for --resume with a lower --lr", *end.saved_step)
                    : "start again with --force and a lower --lr"),
            1);
  return 1;
}

}  // namespace assay
