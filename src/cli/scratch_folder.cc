#include "cli/scratch_folder.h"

#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <string>

#include "base/error.h"

namespace assay {
namespace {

std::filesystem::path make_folder(const std::filesystem::path& beside) {
  std::string name = beside.string() + ".XXXXXX";
  if (mkdtemp(name.data()) != nullptr) return name;
  throw InputError("Cannot write {} ({}); check the folder's permissions and free space.", beside.string(),
                   std::strerror(errno));
}

}  // namespace

ScratchFolder::ScratchFolder(const std::filesystem::path& beside)
    : path_(make_folder(beside)), signals_({SIGTERM, SIGINT}, [this](int signal) {
        remove();
        exit_for_signal(signal);
      }) {}

void ScratchFolder::remove() const {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

}  // namespace assay
