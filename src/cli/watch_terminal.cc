#include "cli/watch_terminal.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>

#include "base/error.h"

namespace assay {

void check_pipe(const std::vector<std::string>& paths) {
  if (std::ranges::count(paths, "-") > 0 && isatty(STDIN_FILENO) != 0) {
    throw InputError("Nothing is piped in for '-'; put `COMMAND 2>&1 |` before assay, or name a file.");
  }
}

void take_keys_from_terminal(const std::vector<std::string>& paths) {
  if (std::ranges::count(paths, "-") == 0 || isatty(STDOUT_FILENO) == 0) return;
  const int terminal = open("/dev/tty", O_RDWR | O_CLOEXEC);
  if (terminal < 0) return;
  dup2(terminal, STDIN_FILENO);
  close(terminal);
}

}  // namespace assay
