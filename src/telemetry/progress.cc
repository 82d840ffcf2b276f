#include "telemetry/progress.h"

#include <algorithm>
#include <cmath>

namespace assay {
namespace {

constexpr std::size_t kMemoryReadings = 64;

// In this time the eased bar covers all but 1/e of its distance from the true one.
constexpr double kEasingSeconds = 0.15;

constexpr std::size_t index_of(Phase phase) { return static_cast<std::size_t>(phase); }

double share_read(const WeightsRead& read) {
  return read.total == 0 ? 0 : std::min(1.0, static_cast<double>(read.done) / static_cast<double>(read.total));
}

}  // namespace

std::size_t StartupView::phases_done() const {
  return static_cast<std::size_t>(std::ranges::count(phases, PhaseState::done, &PhaseView::state));
}

std::optional<Phase> StartupView::current() const {
  for (std::size_t index = 0; index < phases.size(); ++index) {
    const PhaseState state = phases[index].state;
    if (state == PhaseState::running || state == PhaseState::failed) return static_cast<Phase>(index);
  }
  return std::nullopt;
}

Pace StartupProgress::Window::pace(std::uint64_t done, std::uint64_t total, double now) const {
  const double seconds = closed.value_or(now) - opened;
  if (seconds <= 0 || done <= bytes_before) return {};
  Pace pace;
  const double rate = static_cast<double>(done - bytes_before) / seconds;
  pace.bytes_per_second = rate;
  if (!closed && done < total) pace.seconds_left = static_cast<double>(total - done) / rate;
  return pace;
}

void StartupProgress::apply(const StartupEvent& event, double now) {
  advance(now);
  if (ended() && !std::holds_alternative<LoadBegan>(event)) return;
  std::visit([this](const auto& alternative) { on(alternative); }, event);
}

StartupView StartupProgress::view(double now) const {
  if (!now_) return {};
  StartupProgress later = *this;
  later.advance(now);
  now = std::max(now, *now_);
  if (auto& download = later.view_.download) {
    download->pace = download_.pace(download->file.done, download->file.total, now);
  }
  if (auto& weights = later.view_.weights) weights->pace = weights_.pace(weights->read.done, weights->read.total, now);
  return std::move(later.view_);
}

void StartupProgress::advance(double now) {
  const double before = now_.value_or(now);
  now_ = std::max(before, now);
  if (ended()) return;
  const double passed = *now_ - before;
  view_.seconds += passed;
  if (const auto phase = at_work()) view_.phases[index_of(*phase)].seconds += passed;
  if (auto& weights = view_.weights) {
    const double share = share_read(weights->read);
    const double step = (share - weights->eased) * -std::expm1(-passed / kEasingSeconds);
    weights->eased = std::min(share, weights->eased + step);
  }
}

bool StartupProgress::has_left(Phase phase) const { return view_.phases[index_of(phase)].state == PhaseState::done; }

void StartupProgress::finish_before(std::size_t index) {
  for (std::size_t before = 0; before < index; ++before) view_.phases[before].state = PhaseState::done;
  close_windows();
}

void StartupProgress::close_windows() {
  if (!download_.closed && (ended() || has_left(Phase::model_resolve))) download_.closed = now_;
  if (!weights_.closed && (ended() || has_left(Phase::weight_load))) weights_.closed = now_;
  // Nothing moves after the end, so the bar must not be left behind.
  if (ended() && view_.weights) view_.weights->eased = share_read(view_.weights->read);
}

void StartupProgress::on(const LoadBegan& event) {
  view_ = {};
  view_.model = event.model;
  ahead_.reset();
  download_ = weights_ = {.opened = *now_};
}

void StartupProgress::on(const PhaseEntered& event) {
  PhaseView& phase = view_.phases[index_of(event.phase)];
  if (phase.state != PhaseState::pending) return;
  ahead_ = event.ahead ? std::optional(event.phase) : std::nullopt;
  if (ahead_) return;
  finish_before(index_of(event.phase));
  phase.state = PhaseState::running;
  if (event.phase == Phase::weight_load) weights_ = {.opened = *now_};
}

void StartupProgress::on(const FileDownloading& event) {
  if (has_left(Phase::model_resolve)) return;
  // A count that falls is a download that has started again.
  const bool goes_on =
      view_.download && view_.download->file.file == event.file && view_.download->file.done <= event.done;
  if (!goes_on) download_ = {.opened = *now_, .bytes_before = event.done};
  view_.download = DownloadView{event, {}};
  if (!download_.closed && event.total > 0 && event.done >= event.total) download_.closed = now_;
}

void StartupProgress::on(const Preflight& event) { view_.preflight = event; }

void StartupProgress::on(const WeightsRead& event) {
  on(PhaseEntered{Phase::weight_load});
  if (weights_.closed) return;
  if (!view_.weights) view_.weights = WeightsView{};
  WeightsRead& read = view_.weights->read;
  // One that a later reading has overtaken on its way here.
  if (event.done < read.done || share_read(event) < share_read(read)) return;
  read = event;
  if (read.done >= read.total) weights_.closed = now_;
}

void StartupProgress::on(const MemoryRead& event) {
  if (view_.memory.size() == kMemoryReadings) view_.memory.erase(view_.memory.begin());
  view_.memory.push_back(event.bytes);
}

void StartupProgress::on(const KernelsAudited& event) { view_.audit = event; }

void StartupProgress::on(const ModelLoaded& event) { view_.loaded = event; }

void StartupProgress::on(const BecameReady& /*event*/) {
  view_.ready = true;
  finish_before(view_.phases.size());
}

void StartupProgress::on(const LoadFailed& event) {
  const Phase failed = at_work().value_or(Phase::banner);
  if (const auto running = view_.current()) view_.phases[index_of(*running)].state = PhaseState::done;
  view_.phases[index_of(failed)].state = PhaseState::failed;
  view_.failure = event.message;
  close_windows();
}

}  // namespace assay
