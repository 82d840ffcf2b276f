#include <fmt/format.h>

#include <cstdio>
#include <exception>
#include <filesystem>

#include "base/error.h"
#include "cli/commands.h"
#include "cli/log.h"

namespace {

int fail(std::string_view message, int status) {
  assay::log_fatal(message, status);
  return status;
}

}  // namespace

int main(int argc, char** argv) {
  try {
    const int status = assay::run_command_line(argc, argv);
    if (std::fflush(stdout) == 0 && std::ferror(stdout) == 0) return status;
    return fail("Could not write to standard output; check where it goes, and the free space there.", 2);
  } catch (const assay::InputError& error) {
    return fail(error.what(), 2);
  } catch (const std::filesystem::filesystem_error& error) {
    return fail(fmt::format("Cannot use {} ({}); check the path and its permissions.", error.path1().string(),
                            error.code().message()),
                2);
  } catch (const std::bad_alloc&) {
    return fail("Out of memory; choose a smaller model, or lower --kv-tokens or --batch-tokens.", 2);
  } catch (const std::exception& error) {
    return fail(error.what(), 1);
  }
}
