#include "certify/vault_files.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <random>

#include "base/error.h"
#include "base/file.h"
#include "base/hash.h"

namespace assay {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t kNameDigits = 16;

bool is_trace_name(const std::string& name) {
  return name.size() == kNameDigits && name.find_first_not_of("0123456789abcdef") == std::string::npos;
}

InputError unwritable(const fs::path& path, std::string_view cause) {
  return InputError("Cannot write {} ({}); check the folder's permissions and free space, or give --vault another.",
                    path.string(), cause);
}

void make_folder(const fs::path& path) {
  std::error_code error;
  fs::create_directories(path, error);
  if (error) throw unwritable(path, error.message());
}

void sync(const fs::path& path) {
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  const int error = descriptor < 0 || fsync(descriptor) != 0 ? errno : 0;
  if (descriptor >= 0) close(descriptor);
  // Some file systems cannot sync a folder.
  if (error != 0 && error != EINVAL) throw unwritable(path, std::strerror(error));
}

// Vaults store the digest, so the size of a piece is part of their format.
std::string read_through(const fs::path& path, DraftFile* copy) {
  constexpr std::size_t kPieceBytes = 8 << 20;
  const MappedFile file(path);
  HashChain chain;
  for (std::size_t first = 0; first < file.bytes().size(); first += kPieceBytes) {
    const auto piece = file.bytes().subspan(first, std::min(kPieceBytes, file.bytes().size() - first));
    chain.add(piece);
    if (copy != nullptr) copy->write(first, piece);
    file.release(piece);
  }
  return chain.digest().hex();
}

}  // namespace

std::string new_trace_name() {
  std::random_device random;
  return fmt::format("{:08x}{:08x}", random(), random());
}

fs::path trace_path(const fs::path& vault, const std::string& name) {
  // A vault may come from somebody else, and its rows must not lead out of it.
  if (!is_trace_name(name)) {
    throw InputError("The vault in {} has a row that names no trace; restore it, or give --vault another folder.",
                     vault.string());
  }
  return vault / "traces" / (name + ".safetensors");
}

TraceChange::TraceChange(fs::path vault, std::string name, HasRow has_row)
    : vault_(std::move(vault)), name_(std::move(name)), has_row_(std::move(has_row)) {
  const fs::path drafts = vault_ / "drafts";
  make_folder(drafts);
  lock_ = open((drafts / "lock").c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666);
  if (lock_ < 0) throw unwritable(drafts, std::strerror(errno));
  try {
    if (flock(lock_, LOCK_EX | LOCK_NB) == 0) {
      for (const fs::directory_entry& entry : fs::directory_iterator(drafts)) {
        if (const std::string left = entry.path().filename(); is_trace_name(left)) settle(left);
      }
    }
    while (flock(lock_, LOCK_SH) != 0) {
      if (errno != EINTR) throw unwritable(drafts, std::strerror(errno));
    }
    make_folder(drafts / name_);
  } catch (...) {
    close(lock_);
    throw;
  }
}

TraceChange::~TraceChange() {
  settle(name_);
  close(lock_);
}

fs::path TraceChange::draft() const { return vault_ / "drafts" / name_ / "trace.safetensors"; }

void TraceChange::install(const std::string& name) const {
  const fs::path path = trace_path(vault_, name);
  make_folder(path.parent_path());
  sync(draft());
  if (rename(draft().c_str(), path.c_str()) != 0) throw unwritable(path, std::strerror(errno));
  sync(path.parent_path());
}

void TraceChange::settle(const std::string& name) const noexcept {
  try {
    if (!has_row_(name)) fs::remove(trace_path(vault_, name));
    fs::remove_all(vault_ / "drafts" / name);
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the folder stays, so a later change tries again.
  }
}

std::string file_digest(const fs::path& path) { return read_through(path, nullptr); }

void copy_trace(const fs::path& from, const fs::path& to, const std::function<void(const std::string&)>& check) {
  DraftFile copy(to);
  check(read_through(from, &copy));
  copy.commit();
}

}  // namespace assay
