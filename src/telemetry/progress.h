// How far start-up has come: a pure function of its events and a clock. Times are seconds on any one steady clock.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/startup_events.h"

namespace assay {

enum class PhaseState { pending, running, done, failed };

struct PhaseView {
  PhaseState state = PhaseState::pending;
  double seconds = 0;  // So far, for one that is running.
};

// A rate covers its own window alone, and stays as it is once that has closed.
struct Pace {
  std::optional<double> bytes_per_second;
  std::optional<double> seconds_left;
};

struct DownloadView {
  FileDownloading file;
  Pace pace;
};

struct WeightsView {
  WeightsRead read;
  double eased = 0;  // From 0 to 1. It follows done / total smoothly, never falls and never leads.
  Pace pace;
};

struct StartupView {
  std::string model;
  std::array<PhaseView, kPhaseNames.size()> phases;
  double seconds = 0;  // Since the load began; once it has ended, the time that it took.
  bool ready = false;
  std::optional<std::string> failure;
  std::optional<DownloadView> download;
  std::optional<Preflight> preflight;
  std::optional<WeightsView> weights;
  std::vector<std::uint64_t> memory;  // The newest 64 readings, oldest first.
  std::optional<KernelsAudited> audit;
  std::optional<ModelLoaded> loaded;

  std::size_t phases_done() const;
  std::optional<Phase> current() const;  // The one that is running or has failed.
};

class StartupProgress {
 public:
  void apply(const StartupEvent& event, double now);
  StartupView view(double now) const;

 private:
  StartupView view_;
};

}  // namespace assay
