#include <gtest/gtest.h>

#include <bit>
#include <cmath>
#include <nlohmann/json.hpp>
#include <random>

#include "base/error.h"
#include "server/json_body.h"
#include "server/json_text.h"

namespace assay {
namespace {

// Keys come from a small set, so that many objects hold one twice.
std::string random_json(std::mt19937& random, int depth) {
  const std::vector<std::string> leaves = {"null", "true", "-7", "18446744073709551615", "2.5e-3", R"("é\n\u0000")"};
  if (depth > 0 && random() % 5 < static_cast<unsigned>(depth)) return leaves[random() % leaves.size()];
  const bool object = depth == 0 || random() % 2 == 0;
  std::string items;
  for (auto count = random() % 5; count > 0; --count) {
    const std::string key = object ? fmt::format(R"("{}":)", random() % 4) : "";
    append_item(items, key + random_json(random, depth + 1));
  }
  return object ? "{" + items + "}" : "[" + items + "]";
}

TEST(JsonBody, EqualsTheLibrarysOwnReading) {
  std::mt19937 random(1);
  for (int i = 0; i < 500; ++i) {
    const std::string text = random_json(random, 0);
    ASSERT_EQ(parse_json_body(text).dump(), Json::parse(text).dump()) << text;
  }
}

TEST(JsonBody, TakesAFileAsWindowsSavesIt) {
  EXPECT_EQ(parse_json_body("\xEF\xBB\xBF{\r\n\"a\": 1\r\n}\r\n").dump(), R"({"a":1})");
}

TEST(JsonBody, SaysThatAnEmptyBodyIsEmpty) {
  for (const char* text : {"", " \r\n"}) {
    try {
      parse_json_body(text);
      ADD_FAILURE() << "It was taken.";
    } catch (const InputError& error) {
      EXPECT_STREQ(error.what(), "The body is empty; send one JSON object.");
    }
  }
}

TEST(JsonBody, TakesAnObjectWithAKeyForEveryToken) {
  std::string members;
  for (int i = 0; i < 200'000; ++i) append_item(members, fmt::format(R"("{}":0)", i));
  EXPECT_EQ(parse_json_body("{" + members + "}").size(), 200'000);
}

TEST(JsonBody, HoldsToItsLimits) {
  const auto nested = [](std::size_t depth) {
    return R"({"a":)" + std::string(depth - 1, '[') + std::string(depth - 1, ']') + "}";
  };
  EXPECT_NO_THROW(parse_json_body(nested(kMaxJsonDepth)));
  EXPECT_THROW(parse_json_body(nested(kMaxJsonDepth + 1)), InputError);
  std::string zeros;
  for (std::size_t i = 0; i < kMaxJsonValues; ++i) append_item(zeros, "0");
  EXPECT_THROW(parse_json_body(R"({"a":[)" + zeros + "]}"), InputError);
}

TEST(JsonBody, RefusesInAShortSentence) {
  const std::vector<std::string> texts = {
      "", "[]", "{} {}", R"({"a":1e999})", R"({"a":NaN})", "{\"a\":\"\xE9\"}", R"({"a":")" + std::string(9999, 'x')};
  for (const std::string& text : texts) {
    try {
      parse_json_body(text);
      ADD_FAILURE() << text;
    } catch (const InputError& error) {
      EXPECT_LT(std::string_view(error.what()).size(), 220) << error.what();
    }
  }
}

TEST(JsonFloat, ParsesBackToTheSameBits) {
  std::mt19937 random(2);
  // The shortest text of the first, read as a double and then narrowed, gives its neighbour.
  std::vector<float> values = {-7.038531e-26F, 0.0F, -0.0F, 1e-45F, -3.4028235e38F};
  while (values.size() < 20'000) {
    const auto value = std::bit_cast<float>(static_cast<std::uint32_t>(random()));
    if (std::isfinite(value)) values.push_back(value);
  }
  for (const float value : values) {
    const std::string text = json_float(value);
    const auto bits = std::bit_cast<std::uint32_t>(value);
    ASSERT_EQ(std::bit_cast<std::uint32_t>(std::strtof(text.c_str(), nullptr)), bits) << text;
    ASSERT_EQ(std::bit_cast<std::uint32_t>(static_cast<float>(Json::parse(text).get<double>())), bits) << text;
  }
}

TEST(JsonFloat, IsShortAndAlwaysANumber) {
  EXPECT_EQ(json_float(-0.1F), "-0.1");
  EXPECT_EQ(json_float(-2), "-2.0");
  EXPECT_EQ(json_float(-INFINITY), "-9999.0");
}

}  // namespace
}  // namespace assay
