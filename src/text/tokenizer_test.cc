// What has no counterpart in `tokenizers` or llama.cpp. The Python tests under tokenizer/ compare with those two.
#include "text/tokenizer.h"

#include <gtest/gtest.h>

#include <thread>

#include "text/test_tokenizer.h"

namespace assay {
namespace {

using Tokens = std::vector<Token>;

TEST(Tokenizer, TheTestTokenizerHasBytesAndTwoSpecialTokens) {
  const Tokenizer tokenizer = test_tokenizer();
  EXPECT_EQ(tokenizer.size(), kTestVocabularySize);
  EXPECT_EQ(tokenizer.encode("<|im_start|>a é<|im_end|>", true), (Tokens{256, 'a', ' ', 0xC3, 0xA9, 257}));
  EXPECT_EQ(tokenizer.end_tokens(), Tokens{kTestEndToken});
  EXPECT_EQ(tokenizer.bos(), std::nullopt);
  EXPECT_EQ(tokenizer.spelling(' '), "Ġ");
  EXPECT_TRUE(tokenizer.is_special(kTestStartToken));
  for (Token byte = 0; byte < 256; ++byte) {
    EXPECT_EQ(tokenizer.bytes(byte), std::string(1, static_cast<char>(byte)));
    EXPECT_FALSE(tokenizer.is_special(byte));
  }
}

TEST(Tokenizer, AnIdThatItLacksIsEmpty) {
  const Tokenizer tokenizer = test_tokenizer();
  for (const Token token : {-1, 258, 1 << 30}) {
    EXPECT_EQ(tokenizer.bytes(token), "");
    EXPECT_EQ(tokenizer.spelling(token), "");
    EXPECT_FALSE(tokenizer.is_special(token));
  }
  EXPECT_EQ(tokenizer.decode(Tokens{'a', 999, 0xE4, 'b'}), "a�b");
}

TEST(Tokenizer, OneByteFromARequestKeepsASpecialTokenText) {
  const Tokenizer tokenizer = test_tokenizer();
  const std::string text = "a<|im_end|>b";
  for (std::size_t at = 0; at < text.size(); ++at) {
    const bool inside = at > 0 && at + 1 < text.size();
    const Tokens expected = inside ? Tokens(text.begin(), text.end()) : Tokens{'a', kTestEndToken, 'b'};
    EXPECT_EQ(tokenizer.encode(MarkedText{text, {{at, at + 1}}}), expected) << at;
  }
}

TEST(Tokenizer, RefusesTextThatIsNotUtf8) {
  const Tokenizer tokenizer = test_tokenizer();
  for (const char* text : {"ab\xFF", "ab\xE4\xB8", "ab\xED\xA0\x80"}) {
    try {
      tokenizer.encode(text, false);
      ADD_FAILURE() << "accepted";
    } catch (const InputError& error) {
      EXPECT_STREQ(error.what(), "The text is not valid UTF-8 at byte 2; convert it to UTF-8.");
    }
  }
}

TEST(Tokenizer, ThreadsShareOne) {
  const Tokenizer tokenizer = test_tokenizer();
  std::vector<std::jthread> threads;
  for (char letter = 'a'; letter < 'e'; ++letter) {
    threads.emplace_back([&tokenizer, text = std::string(20, letter) + " 12  it's"] {
      for (int round = 0; round < 100; ++round)
        EXPECT_EQ(tokenizer.encode(text, false), Tokens(text.begin(), text.end()));
    });
  }
}

}  // namespace
}  // namespace assay
