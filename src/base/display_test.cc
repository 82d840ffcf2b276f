#include "base/display.h"

#include <gtest/gtest.h>

namespace assay {
namespace {

TEST(Display, TakesOutTerminalControlsAndKeepsOtherText) {
  EXPECT_EQ(without_controls("a\x1b[2J\r\a\x7f\u009b1m\tb\n"), "a[2J1m\tb\n");
  EXPECT_EQ(without_controls("\xC2\x1b\x9b"), "");
  EXPECT_EQ(without_controls("£ — 日本語 🙂"), "£ — 日本語 🙂");
}

TEST(Display, RoundsSizesIntoTheNextUnit) {
  EXPECT_EQ(display_bytes(999), "999 B");
  EXPECT_EQ(display_bytes(269'060'552), "269 MB");
  EXPECT_EQ(display_bytes(999'900'000), "1.0 GB");
}

}  // namespace
}  // namespace assay
