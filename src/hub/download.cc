#include "hub/download.h"

#include <fcntl.h>
#include <fmt/ranges.h>
#include <openssl/evp.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <fstream>
#include <memory>

#include "base/display.h"
#include "base/error.h"

namespace assay {
namespace {

namespace fs = std::filesystem;

// A file in the cache, made if it is missing. Closing it gives up its lock.
class OpenFile {
 public:
  explicit OpenFile(fs::path path)
      : path_(std::move(path)), descriptor_(open(path_.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666)) {
    check(descriptor_ >= 0);
  }
  OpenFile(const OpenFile&) = delete;
  OpenFile& operator=(const OpenFile&) = delete;
  ~OpenFile() { close(descriptor_); }

  void write(std::uint64_t offset, std::string_view bytes) const {
    while (!bytes.empty()) {
      const ssize_t written = pwrite(descriptor_, bytes.data(), bytes.size(), static_cast<off_t>(offset));
      if (written < 0 && errno == EINTR) continue;
      check(written >= 0);
      bytes.remove_prefix(written);
      offset += written;
    }
  }

  void clear() const { check(ftruncate(descriptor_, 0) == 0); }
  void sync() const { check(fsync(descriptor_) == 0); }

  // Where the file system has no locks both calls let the caller go on, and the hash check stands guard alone.
  bool try_lock() const { return flock(descriptor_, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK; }
  void lock() const {
    while (flock(descriptor_, LOCK_EX) != 0 && errno == EINTR) {
    }
  }

  bool unlinked() const {
    struct stat status{};
    return fstat(descriptor_, &status) == 0 && status.st_nlink == 0;
  }

 private:
  void check(bool succeeded) const {
    if (succeeded) return;
    const int cause = errno;
    const bool full = cause == ENOSPC || cause == EDQUOT || cause == EFBIG;
    throw InputError("Cannot write {} ({}); {}, or set HF_HOME to another folder.", path_.string(),
                     std::strerror(cause),
                     full ? "free some space and run the command again" : "check its permissions");
  }

  fs::path path_;
  int descriptor_;
};

std::unique_ptr<OpenFile> acquire_lock(const fs::path& path, const std::function<void()>& before_waiting) {
  fs::create_directories(path.parent_path());
  while (true) {
    auto file = std::make_unique<OpenFile>(path);
    if (!file->try_lock()) {
      before_waiting();
      file->lock();
    }
    // Python's filelock may delete the file as it lets go, and a lock on a deleted file keeps nobody out.
    if (!file->unlinked()) return file;
  }
}

std::uint64_t size_or_zero(const fs::path& path) {
  std::error_code missing;
  const std::uint64_t size = fs::file_size(path, missing);
  return missing ? 0 : size;
}

fs::path partial_of(const fs::path& blob) { return blob.string() + ".incomplete"; }

// Hashes what the disk holds, not what the network brought.
bool is_intact(const fs::path& path, const FileEntry& entry) {
  std::ifstream stream(path, std::ios::binary);
  if (!stream || size_or_zero(path) != entry.bytes) return false;

  const bool in_git = entry.hash.size() == kSha1Digits;
  const std::unique_ptr<EVP_MD_CTX, decltype(&EVP_MD_CTX_free)> hasher(EVP_MD_CTX_new(), EVP_MD_CTX_free);
  ensure(hasher && EVP_DigestInit(hasher.get(), in_git ? EVP_sha1() : EVP_sha256()) == 1, "OpenSSL starts a hash");
  if (in_git) {
    const std::string header = fmt::format("blob {}", entry.bytes);
    EVP_DigestUpdate(hasher.get(), header.c_str(), header.size() + 1);  // With its NUL.
  }
  std::string buffer(std::size_t{1} << 20, '\0');
  while (stream.read(buffer.data(), std::ssize(buffer)).gcount() > 0) {
    EVP_DigestUpdate(hasher.get(), buffer.data(), stream.gcount());
  }
  std::vector<unsigned char> digest(entry.hash.size() / 2);
  EVP_DigestFinal(hasher.get(), digest.data(), nullptr);
  return fmt::format("{:02x}", fmt::join(digest, "")) == entry.hash;
}

}  // namespace

fs::path Downloader::fetch(const std::string& path) {
  const FileEntry& entry = listed(path);
  fs::path link = cache_.snapshot(remote_.commit()) / path;
  if (is_intact(link, entry)) return link;

  const auto lock = acquire_lock(cache_.lock_file(entry.hash), [&] {
    notify(fmt::format("Waiting for another process that is downloading {}.", path));
  });
  const fs::path blob = cache_.blobs() / entry.hash;
  if (!is_intact(blob, entry)) {
    // If the pull stops now, the link that leads nowhere marks the snapshot as not whole.
    const bool damaged = fs::remove(blob) || fs::exists(link);
    if (damaged) notify(fmt::format("The cached {} is damaged; downloading it again.", path));
    download(path, blob);
  }

  const fs::path target = blob.lexically_relative(link.parent_path());
  if (std::error_code no_link; fs::read_symlink(link, no_link) == target) return link;
  fs::create_directories(link.parent_path());
  fs::remove(link);
  std::error_code no_symlinks;
  fs::create_symlink(target, link, no_symlinks);
  if (no_symlinks) fs::rename(blob, link);  // As huggingface_hub does on exFAT and the like.
  return link;
}

void Downloader::download(const std::string& path, const fs::path& blob) {
  const FileEntry& entry = listed(path);
  const fs::path partial = partial_of(blob);
  const auto report = [&](std::uint64_t done) {
    if (hooks_.on_progress) hooks_.on_progress({.file = path, .done = done, .total = entry.bytes});
  };
  fs::create_directories(cache_.blobs());
  const OpenFile file(partial);

  // The first try builds on what an earlier run left, which a crash may have zeroed. The second starts afresh.
  for (const bool last_try : {false, true}) {
    if (const std::uint64_t present = size_or_zero(partial); present < entry.bytes) {
      report(present);
      remote_.read(path, present, [&](std::uint64_t offset, std::string_view bytes) {
        file.write(offset, bytes);
        report(offset + bytes.size());
        return true;
      });
    }
    file.sync();
    if (is_intact(partial, entry)) return fs::rename(partial, blob);
    file.clear();
    if (!last_try) notify(fmt::format("{} failed its hash check; downloading it from the start.", path));
  }
  fs::remove(partial);
  throw InputError("The download of {} failed its hash check twice; check HF_ENDPOINT and any proxy, then try again.",
                   path);
}

void Downloader::require_space(const std::vector<std::string>& paths) const {
  std::uint64_t missing = 0;
  for (const std::string& path : paths) {
    const FileEntry& entry = listed(path);
    const fs::path blob = cache_.blobs() / entry.hash;
    const std::uint64_t present = std::max(
        {size_or_zero(blob), size_or_zero(partial_of(blob)), size_or_zero(cache_.snapshot(remote_.commit()) / path)});
    missing += entry.bytes - std::min(present, entry.bytes);
  }
  if (missing == 0) return;
  fs::create_directories(cache_.blobs());
  std::error_code unknown;
  const fs::space_info space = fs::space(cache_.blobs(), unknown);
  // Some network file systems report no size at all.
  if (!unknown && space.capacity > 0 && space.available < missing) {
    throw InputError(
        "The download needs {}, but the disk of {} has {} free; free some space, or set HF_HOME to a "
        "folder on a larger disk.",
        display_bytes(missing), cache_.blobs().string(), display_bytes(space.available));
  }
}

void Downloader::notify(const std::string& notice) const {
  if (hooks_.on_notice) hooks_.on_notice(notice);
}

// The hash becomes a file name. The hub masks those of a gated model, whose first read says so before this is asked.
const FileEntry& Downloader::listed(const std::string& path) const {
  const FileEntry& entry = remote_.files().at(path);
  if (!is_hash(entry.hash, kSha1Digits) && !is_hash(entry.hash, kSha256Digits)) {
    throw InputError("The hub gives no hash for {}; check HF_ENDPOINT, and that HF_TOKEN may read the model.", path);
  }
  return entry;
}

}  // namespace assay
