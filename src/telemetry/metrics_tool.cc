// metrics_tool NAME [SCRAPES]: prints a page with every series, in which NAME names the model and a GPU. With SCRAPES,
// prints the mean seconds of that many scrapes instead.
#include <fmt/format.h>

#include <chrono>
#include <thread>

#include "telemetry/telemetry.h"

int main(int count, char** arguments) {
  using namespace assay;
  if (count < 2) return 2;
  const std::string name = arguments[1];
  const GpuReading gpu{0, name, 0.5, 1, 4, 60, 70, {{"sw_power_cap", true}, {"hw_slowdown", false}}};
  Telemetry telemetry({.version = "1.2.3", .read_gpus = [gpu] { return std::vector{gpu}; }});
  telemetry.publish(LoadBegan{name});
  telemetry.publish(ModelLoaded{.name = name, .family = name, .backend = name, .kv_tokens = 4096, .page_tokens = 16});
  telemetry.publish(BecameReady{});

  const StepBegan::Lane lanes[] = {{.id = 1, .rows = 3}, {.id = 2, .rows = 4}};
  const StepRan::Op ops[] = {{"attention", 0.25}};
  for (const RequestId id : {1, 2, 3}) telemetry.publish(RequestQueued{.id = id});
  telemetry.publish(StepBegan{.lanes = lanes});
  telemetry.publish(StepRan{.seconds = 0.5, .ops = ops});
  const RequestId paused[] = {2};
  telemetry.publish(StepBegan{.lanes = std::span(lanes, 1), .paused = paused, .pool = {.used = 0.75}});
  while (telemetry.status().gpus.empty()) std::this_thread::yield();

  if (count == 2) {
    fmt::print("{}", telemetry.metrics());
    return 0;
  }
  const int scrapes = std::stoi(arguments[2]);
  const auto began = std::chrono::steady_clock::now();
  for (int i = 0; i < scrapes; ++i) telemetry.metrics();
  fmt::print("{}\n", std::chrono::duration<double>(std::chrono::steady_clock::now() - began).count() / scrapes);
}
