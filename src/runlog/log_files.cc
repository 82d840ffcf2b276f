#include "runlog/log_files.h"

#include <algorithm>
#include <utility>

namespace assay::runlog {
namespace {

// A file with this many lines, and none of a log, is not read further.
constexpr std::size_t kMostLinesBeforeALog = 100'000;

// A pipe may never run dry, and the screen must have its turn.
constexpr std::size_t kMostBytesOfAPipeAtOnce = 16 << 20;

}  // namespace

bool LogFiles::use(const std::vector<std::filesystem::path>& paths) {
  const auto path_of = [](const auto& file) -> const std::filesystem::path& { return file->tail.path(); };
  if (paths.empty()) return true;
  for (const auto& file : files_) {
    if (std::ranges::find(paths, path_of(file)) == paths.end()) return false;
  }
  for (const std::filesystem::path& path : paths) {
    if (std::ranges::find(files_, path, path_of) != files_.end()) continue;
    File& file = *files_.emplace_back(std::make_unique<File>(path));
    if (source_.kind != Source::Kind::kEvents) continue;
    const std::filesystem::path folder = path.lexically_relative(source_.path).parent_path();
    file.events.emplace(builder_, folder.empty() ? "" : folder.string() + '/');
  }
  return true;
}

Tail::Change LogFiles::read(bool wait) {
  bool grown = false;
  for (const auto& file : files_) {
    const Tail::Change change = file->tail.check();
    if (change == Tail::Change::kRewritten || (change == Tail::Change::kGrown && finished_)) {
      return Tail::Change::kRewritten;
    }
    grown = grown || change == Tail::Change::kGrown;
  }
  if (grown) grown = source_.kind == Source::Kind::kEvents ? merge_events() : read_stream(files_.front()->tail, wait);
  return grown ? Tail::Change::kGrown : Tail::Change::kNone;
}

bool LogFiles::read_stream(Tail& tail, bool wait) {
  std::size_t size = 0;
  while (wait || !tail.is_pipe() || size < kMostBytesOfAPipeAtOnce) {
    const std::string_view piece = tail.read(wait);
    if (piece.empty()) break;
    size += piece.size();
    reader_.feed(piece);
    if (reader_.is_foreign(kMostLinesBeforeALog)) throw reader_.refusal(source_.name);
  }
  if (tail.has_closed()) finish();
  return size > 0 || tail.has_closed();
}

bool LogFiles::merge_events() {
  bool grown = false;
  const auto next_time = [&](File& file) {
    std::optional<double> time;
    while (!(time = file.events->next_time())) {
      const std::string_view piece = file.tail.read();
      if (piece.empty()) break;
      grown = true;
      file.events->append(piece);
    }
    return time;
  };

  std::vector<std::pair<double, File*>> heads;
  for (const auto& file : files_) {
    if (const auto time = next_time(*file)) heads.emplace_back(*time, file.get());
  }
  while (!heads.empty()) {
    const auto earliest = std::ranges::min_element(heads, {}, &std::pair<double, File*>::first);
    earliest->second->events->take_next();
    if (const auto time = next_time(*earliest->second)) {
      earliest->first = *time;
    } else {
      heads.erase(earliest);
    }
  }
  builder_.settle();
  return grown;
}

void LogFiles::finish() {
  if (source_.kind != Source::Kind::kEvents && !std::exchange(finished_, true)) reader_.finish();
}

bool LogFiles::whole() const {
  if (run().format == Format::kTrainerState) return reader_.whole();
  return !run().rows.empty();
}

std::optional<std::chrono::system_clock::time_point> LogFiles::modified() const {
  std::optional<std::chrono::system_clock::time_point> latest;
  for (const auto& file : files_) {
    if (file->tail.is_open() && !file->tail.is_pipe()) latest = std::max(latest, std::optional(file->tail.modified()));
  }
  return latest;
}

}  // namespace assay::runlog
