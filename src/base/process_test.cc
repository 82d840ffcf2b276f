#include "base/process.h"

#include <gtest/gtest.h>

#include <vector>

namespace assay {
namespace {

ProcessResult run(const std::vector<std::string>& arguments, std::string_view input = {}) {
  return run_process(arguments, input);
}

TEST(Process, ArgumentsStayText) {
  const ProcessResult result = run({"printf", "%s|", "$HOME; *", "", "a 'b'"});
  EXPECT_EQ(result.failure, std::nullopt);
  EXPECT_EQ(result.output, "$HOME; *||a 'b'|");
}

TEST(Process, InputAndOutputMayBeLargerThanAPipe) {
  const std::string text(1 << 20, 'x');
  EXPECT_TRUE(run({"cat"}, text).output == text);
  EXPECT_EQ(run({"true"}, text).failure, std::nullopt);
}

TEST(Process, EachFailureIsNamed) {
  EXPECT_EQ(run({"sh", "-c", "exit 3"}).failure, "exited with status 3");
  EXPECT_EQ(run({"sh", "-c", "kill -9 $$"}).failure, "was ended by signal 9");
  EXPECT_EQ(run({"./no such program"}).failure, "could not be started (No such file or directory)");
}

}  // namespace
}  // namespace assay
