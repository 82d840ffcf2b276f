// The traces of a vault, as files. Each has a random name that is used once.
//
// A file and its row cannot come or go in one step. So whoever changes either first makes the folder drafts/NAME, which
// says: "traces/NAME.safetensors is rubbish unless a row names it". That is settled by the same process or, if it dies,
// by a later one. No other file is ever deleted, so losing the database loses no trace.
#pragma once

#include <filesystem>
#include <functional>
#include <string>

namespace assay {

std::string new_trace_name();
std::filesystem::path trace_path(const std::filesystem::path& vault, const std::string& name);

// The right to add or remove one trace. Throws `InputError`.
class TraceChange {
 public:
  using HasRow = std::function<bool(const std::string& name)>;

  // Settles what dead processes left, unless a live one is at work.
  TraceChange(std::filesystem::path vault, std::string name, HasRow has_row);
  TraceChange(const TraceChange&) = delete;
  TraceChange& operator=(const TraceChange&) = delete;
  ~TraceChange();

  // Where to write the trace. Whatever lies beside it goes when this object does.
  std::filesystem::path draft() const;

  // Moves the draft to `trace_path(vault, name)`, so that it outlasts a power cut.
  void install(const std::string& name) const;

 private:
  void settle(const std::string& name) const noexcept;

  std::filesystem::path vault_;
  std::string name_;
  HasRow has_row_;
  int lock_ = -1;  // Shared among the live changes. The kernel drops it when a process dies.
};

// Both leave the file out of resident memory. The copy appears only if `check`, given its digest, does not throw.
std::string file_digest(const std::filesystem::path& path);
void copy_trace(const std::filesystem::path& from, const std::filesystem::path& to,
                const std::function<void(const std::string& digest)>& check);

}  // namespace assay
