// A server's events as lines of the log. None holds any text of a request.
#pragma once

#include <chrono>
#include <cstddef>
#include <mutex>
#include <string>

#include "base/startup_events.h"

namespace assay {

struct RequestSummary;
struct StartupView;
class Telemetry;

// Its times and rates are the telemetry's, so the log, the metrics and the dashboard agree.
class StartupLog {
 public:
  StartupLog(const Telemetry& telemetry, std::string address) : telemetry_(telemetry), address_(std::move(address)) {}

  // From any thread, once the telemetry has had the event.
  void write(const StartupEvent& event);

 private:
  bool progress_is_due();
  void write_phases_done(const StartupView& view);

  const Telemetry& telemetry_;
  const std::string address_;
  std::mutex mutex_;  // Guards all below.
  std::size_t phases_written_ = 0;
  std::chrono::steady_clock::time_point last_progress_;
};

void log_finished(const RequestSummary& request);

}  // namespace assay
