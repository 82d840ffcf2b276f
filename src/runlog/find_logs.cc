#include "runlog/find_logs.h"

#include <algorithm>
#include <chrono>
#include <iterator>
#include <limits>
#include <optional>
#include <string_view>

#include "base/display.h"
#include "base/error.h"
#include "runlog/log_reader.h"
#include "runlog/tail.h"
#include "runlog/text.h"

namespace assay::runlog {
namespace {

namespace fs = std::filesystem;
using Paths = std::vector<fs::path>;

constexpr std::size_t kMostBytesToRecognise = 256 << 10;
constexpr int kDeepest = 6;
// A folder with more entries is a data set, and only so many are looked at.
constexpr std::size_t kMostEntries = 5'000;

struct Listing {
  Paths files;
  Paths folders;
};

// What is hidden, cannot be read or vanishes meanwhile is left out.
Listing list(const fs::path& folder) {
  Listing listing;
  std::error_code error;
  std::size_t count = 0;
  for (fs::directory_iterator entry(folder, error); !error && entry != fs::directory_iterator() && count < kMostEntries;
       entry.increment(error), ++count) {
    std::error_code ignored;
    if (entry->path().filename().string().starts_with('.')) continue;
    if (entry->is_regular_file(ignored)) listing.files.push_back(entry->path());
    // A link, such as "latest", leads to a run that is listed anyway, or in a circle.
    if (entry->is_directory(ignored) && !entry->is_symlink(ignored)) listing.folders.push_back(entry->path());
  }
  std::ranges::sort(listing.files);
  std::ranges::sort(listing.folders);
  return listing;
}

bool is_one_of(const fs::path& name, std::initializer_list<std::string_view> names) {
  return std::ranges::find(names, name.string()) != names.end();
}

// TensorBoard's own rule.
bool is_event_file(const fs::path& path) {
  return path.filename().string().find("tfevents") != std::string::npos && path.extension() != ".profile-empty";
}

bool is_half_of_a_run(const fs::path& folder) {
  return is_one_of(folder.filename(), {"train", "validation", "val", "valid", "eval"});
}

Paths event_files(const Listing& listing) {
  Paths files = listing.files;
  for (const fs::path& folder : listing.folders) {
    if (is_half_of_a_run(folder)) std::ranges::copy(list(folder).files, std::back_inserter(files));
  }
  std::erase_if(files, [](const fs::path& file) { return !is_event_file(file); });
  return files;
}

std::optional<double> checkpoint_number(const fs::path& folder) {
  constexpr std::string_view kPrefix = "checkpoint-";
  const std::string name = folder.filename().string();
  return name.starts_with(kPrefix) ? parse_number(std::string_view(name).substr(kPrefix.size())) : std::nullopt;
}

// A folder may keep higher checkpoints of an earlier run, so the time decides, and the number only among those that
// were written together, as by a copy.
std::optional<fs::path> newest_state(const fs::path& folder, const Listing& listing) {
  constexpr auto kTogether = std::chrono::seconds(60);
  struct State {
    fs::path path;
    fs::file_time_type time;
    double number;
  };
  std::vector<State> states;
  const auto consider = [&](const fs::path& in, double number) {
    std::error_code error;
    const fs::path path = in / "trainer_state.json";
    const fs::file_time_type time = fs::last_write_time(path, error);
    if (!error) states.push_back({path, time, number});
  };
  consider(folder, std::numeric_limits<double>::infinity());  // Written when training ends.
  for (const fs::path& checkpoint : listing.folders) {
    if (const auto number = checkpoint_number(checkpoint)) consider(checkpoint, *number);
  }
  if (states.empty()) return std::nullopt;
  const fs::file_time_type latest = std::ranges::max(states, {}, &State::time).time;
  std::erase_if(states, [&](const State& state) { return state.time < latest - kTogether; });
  return std::ranges::max(states, {}, &State::number).path;
}

Format format_of(const fs::path& file) {
  // Code and prose may quote a log. Pictures come by the thousand, and need not be opened.
  if (is_one_of(file.extension(), {".py", ".ipynb", ".md", ".sh", ".yaml", ".yml", ".html", ".jpg", ".jpeg", ".png"})) {
    return Format::kUnknown;
  }
  RunBuilder builder;
  LogReader reader(builder);
  try {
    Tail tail(file);
    tail.check();
    for (std::size_t size = 0; size < kMostBytesToRecognise && builder.run().format == Format::kUnknown &&
                               !reader.is_foreign(kMostBytesToRecognise);) {
      const std::string_view piece = tail.read();
      if (piece.empty()) break;
      size += piece.size();
      reader.feed(piece);
    }
  } catch (const InputError&) {
    return Format::kUnknown;
  }
  // One object on a line of a .json file is a result or a setting.
  const bool lone_object = builder.run().format == Format::kJsonLines && builder.run().rows.size() < 2;
  return lone_object && file.extension() == ".json" ? Format::kUnknown : builder.run().format;
}

Source source_of(const fs::path& path, Source::Kind kind) { return {on_one_line(path.string()), path, kind}; }

void search(const fs::path& folder, int depth, std::vector<Source>& sources) {
  const Listing listing = list(folder);
  bool has_trainer_log = false;
  bool has_yolo_results = false;
  for (const fs::path& file : listing.files) {
    if (is_event_file(file) || file.filename() == "trainer_state.json") continue;
    const Format format = format_of(file);
    if (format != Format::kUnknown) sources.push_back(source_of(file, Source::Kind::kFile));
    has_trainer_log |= format == Format::kLlamaFactory && file.filename() == "trainer_log.jsonl";
    has_yolo_results |= format == Format::kUltralytics && file.filename() == "results.csv";
  }
  const bool has_state = newest_state(folder, listing).has_value();
  if (has_state && !has_trainer_log) sources.push_back(source_of(folder, Source::Kind::kCheckpoints));
  if (!has_yolo_results && !event_files(listing).empty()) sources.push_back(source_of(folder, Source::Kind::kEvents));

  for (const fs::path& inner : listing.folders) {
    const bool repeats_the_run = (has_state || has_trainer_log) && inner.filename() == "runs";
    if (depth == kDeepest || repeats_the_run || checkpoint_number(inner) ||
        is_one_of(inner.filename(), {"wandb", "node_modules", "site-packages", "__pycache__"})) {
      continue;
    }
    search(inner, depth + 1, sources);
    // This folder's run has taken those events.
    std::erase_if(sources, [&](const Source& source) {
      return source.kind == Source::Kind::kEvents && source.path == inner && is_half_of_a_run(inner) &&
             std::ranges::any_of(list(inner).files, is_event_file);
    });
  }
}

}  // namespace

std::vector<Source> find_logs(const fs::path& path) {
  if (path == "-") return {{"standard input", path, Source::Kind::kFile}};
  std::error_code error;
  const fs::file_status status = fs::status(path, error);
  if (status.type() == fs::file_type::not_found) return {source_of(path, Source::Kind::kAwaited)};
  if (!fs::is_directory(status)) return {source_of(path, Source::Kind::kFile)};

  std::vector<Source> sources;
  search(path, 0, sources);
  if (sources.empty()) return {source_of(path, Source::Kind::kAwaited)};
  std::ranges::stable_sort(sources, {}, &Source::path);
  return sources;
}

std::vector<fs::path> files_of(const Source& source) {
  if (source.kind == Source::Kind::kFile) return {source.path};
  if (source.kind == Source::Kind::kAwaited) return {};
  const Listing listing = list(source.path);
  if (source.kind == Source::Kind::kEvents) return event_files(listing);
  const std::optional<fs::path> state = newest_state(source.path, listing);
  return state ? Paths{*state} : Paths{};
}

}  // namespace assay::runlog
