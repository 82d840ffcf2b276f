#include "certify/probes.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

#include "backend/arithmetic.h"
#include "program/batch.h"
#include "text/test_tokenizer.h"

namespace assay {
namespace {

constexpr const char* kChatMl =
    "{% for message in messages %}<|im_start|>{{ message.role }}\n{{ message.content }}<|im_end|>\n{% endfor %}";

ChatTemplate template_of(std::string text) { return {{.text = std::move(text)}, Json::object()}; }

// One layer for each window.
Program program_with(std::size_t context, const std::vector<std::size_t>& windows = {},
                     std::size_t vocabulary = kTestVocabularySize) {
  static const std::array<std::byte, sizeof(float) * kTestVocabularySize> kZeros{};
  Program program{.trained_context = context};
  program.weights.emplace_back(Tensor{"", DataType::f32, {vocabulary, 1}, std::span(kZeros).first(4 * vocabulary)});
  for (const std::size_t window : windows) program.ops.emplace_back(Attention{.window = window});
  return program;
}

std::vector<Probe> probes_with(const ChatTemplate* chat_template, const std::vector<std::string>& prompts = {}) {
  return make_probes(program_with(512), test_tokenizer(), chat_template, prompts);
}

std::vector<Fault> faults(std::span<const Probe> reference, const Tokenizer& tokenizer,
                          const ChatTemplate* chat_template) {
  std::vector<Fault> found;
  for (const TextCheck& check : check_texts(reference, tokenizer, chat_template)) {
    if (check.fault) found.push_back(*check.fault);
  }
  return found;
}

bool has_both_sides(const Probe& probe, std::size_t edge) {
  return std::ranges::binary_search(probe.chosen, edge - 1) && std::ranges::binary_search(probe.chosen, edge);
}

TEST(Probes, FitEveryContextAndWindow) {
  const Tokenizer tokenizer = test_tokenizer();
  const ChatTemplate chat_template = template_of(kChatMl);
  for (const std::size_t context : {1, 2, 17, 129, 512, 4100, 32768}) {
    for (const std::size_t window : {0, 1, 19, 512, 2000, 4096}) {
      SCOPED_TRACE(fmt::format("context {}, window {}", context, window));
      const auto probes = make_probes(program_with(context, {0, window}), tokenizer, &chat_template, {});
      ASSERT_EQ(probes.size(), 5U);
      std::size_t all = 0, past = 0;
      for (const Probe& probe : probes) {
        const std::vector<Token> whole = tokenizer.encode(probe.text, !probe.chat);
        EXPECT_LE(probe.tokens.size(), context);
        EXPECT_EQ(probe.cut, probe.tokens.size() < whole.size());
        EXPECT_EQ(std::ranges::mismatch(probe.tokens, whole).in1, probe.tokens.end());
        EXPECT_EQ(probe.chosen.front(), 0U);
        EXPECT_EQ(probe.chosen.back(), probe.tokens.size() - 1);
        EXPECT_EQ(std::ranges::adjacent_find(probe.chosen, std::greater_equal{}), probe.chosen.end());
        all += probe.chosen.size();
        past += std::ranges::count_if(probe.chosen, [&](std::size_t position) { return position >= window; });
      }

      const Probe& longest = probes.back();
      const bool slides = window > 0 && window < context;
      EXPECT_EQ(longest.tokens.size(), std::min(context, std::max<std::size_t>(2048, slides ? window + 256 : 0)));
      EXPECT_TRUE(!slides || has_both_sides(longest, window));
      EXPECT_TRUE(!slides || 3 * past >= all || past == context - window);
      if (context < 512) continue;
      EXPECT_TRUE(has_both_sides(longest, kPageTokens) && has_both_sides(longest, kKeyTile));
      EXPECT_GE(all, 110U);
      EXPECT_LE(all, 180U);
      EXPECT_GT(longest.chosen[longest.chosen.size() * 3 / 4], longest.tokens.size() / 2);
    }
  }
}

TEST(Probes, APromptIsWholeOrRefused) {
  const auto probes = probes_with(nullptr, {"a", std::string(512, 'b')});
  ASSERT_EQ(probes.size(), 6U);
  EXPECT_EQ(probes[4].name, "prompt 1");
  EXPECT_EQ(probes[4].chosen, std::vector<std::size_t>{0});
  EXPECT_EQ(probes[5].tokens, std::vector<Token>(512, 'b'));
  EXPECT_FALSE(probes[5].cut);
  for (const std::string& prompt : {std::string(), std::string("caf\xE9"), std::string(513, 'b')}) {
    try {
      probes_with(nullptr, {"a", prompt});
      ADD_FAILURE() << prompt;
    } catch (const InputError& error) {
      EXPECT_TRUE(std::string_view(error.what()).starts_with("Prompt 2 ")) << error.what();
    }
  }
}

TEST(Probes, ATokenThatTheModelLacksIsRefused) {
  EXPECT_THROW(make_probes(program_with(512, {}, 128), test_tokenizer(), nullptr, {}), InputError);
}

TEST(Probes, TheChatSuitsATemplateWithoutASystemRole) {
  const ChatTemplate strict =
      template_of("{% if messages[0].role == 'system' %}{{ raise_exception('No') }}{% endif %}{{ messages[0].role }}");
  EXPECT_EQ(probes_with(&strict)[3].text, "user");
  const ChatTemplate broken = template_of("{{ raise_exception('No') }}");
  EXPECT_THROW(probes_with(&broken), InputError);
}

TEST(TextChecks, ABosIsInPlainTextsAloneAndItsLossIsAFault) {
  Json file = Json::parse(test_tokenizer_json());
  file["post_processor"] = Json::parse(R"({"type": "TemplateProcessing",
      "single": [{"SpecialToken": {"id": "<|im_end|>"}}, {"Sequence": {"id": "A"}}],
      "special_tokens": {"<|im_end|>": {"ids": [257]}}})");
  const Tokenizer with_bos = tokenizer_from_text(file.dump());
  const ChatTemplate chat_template = template_of(kChatMl);
  const auto reference = make_probes(program_with(512), with_bos, &chat_template, {});
  for (const Probe& probe : reference) EXPECT_EQ(probe.tokens[0], probe.chat ? kTestStartToken : kTestEndToken);
  EXPECT_EQ(check_texts(reference, with_bos, &chat_template).size(), 6U);
  EXPECT_TRUE(faults(reference, with_bos, &chat_template).empty());

  const auto found = faults(reference, test_tokenizer(), &chat_template);
  ASSERT_EQ(found.size(), 4U);
  EXPECT_EQ(found[0].place.text(), "tokens");
  EXPECT_EQ(found[0].position, 0U);
  EXPECT_EQ(found[0].reason, R"(the tokenizer gives token 84 ("T") where the reference has token 257 ("<|im_end|>"))");
}

TEST(TextChecks, OnlyACutProbeMayEndEarly) {
  Probe probe{.name = "short", .text = "abc", .cut = true, .tokens = {'a', 'b'}};
  EXPECT_TRUE(faults({&probe, 1}, test_tokenizer(), nullptr).empty());
  probe.cut = false;
  EXPECT_EQ(faults({&probe, 1}, test_tokenizer(), nullptr).at(0).position, 2U);
}

TEST(TextChecks, AChangedRefusingOrMissingTemplateIsOneFault) {
  const ChatTemplate original = template_of("é {{ messages[0].role }} 1"), changed = template_of("é system 2"),
                     refusing = template_of("{{ raise_exception('No') }}");
  const auto reference = probes_with(&original);
  for (const ChatTemplate* other : {&changed, &refusing, static_cast<const ChatTemplate*>(nullptr)}) {
    const auto found = faults(reference, test_tokenizer(), other);
    ASSERT_EQ(found.size(), 1U);
    EXPECT_EQ(found[0].place.text(), "template");
    EXPECT_EQ(found[0].position, other == &changed ? 10U : 0U);
  }
  EXPECT_EQ(faults(reference, test_tokenizer(), &changed).at(0).reason,
            R"(the template gives "2" where the reference has "1")");
}

TEST(TextChecks, AnotherDayIsNoFaultButOtherWordsAre) {
  const ChatTemplate dated = template_of("Today is {{ strftime_now('%A, %e %B %Y (%b %d)') }}. Go on.");
  for (const char* day : {"Sunday,  3 May 1998 (May 03)", "Wednesday, 29 September 1999 (Sep 29)"}) {
    const ChatTemplate then = template_of(fmt::format("Today is {}. Go on.", day));
    EXPECT_TRUE(faults(probes_with(&then), test_tokenizer(), &dated).empty()) << day;
    const ChatTemplate other = template_of(fmt::format("Today is {}. Go in.", day));
    EXPECT_EQ(faults(probes_with(&other), test_tokenizer(), &dated).size(), 1U) << day;
  }
}

TEST(TextChecks, ATemplateThatTakesADateIsComparedExactly) {
  const std::string start = "{% if date_string is undefined %}{% set date_string = strftime_now('%d') %}{% endif %}";
  const ChatTemplate original = template_of(start + "{{ date_string }}, 2023"),
                     changed = template_of(start + "{{ date_string }}, 2024");
  const auto reference = probes_with(&original);
  EXPECT_EQ(reference[3].text, "14 Mar 2025, 2023");
  EXPECT_EQ(faults(reference, test_tokenizer(), &changed).size(), 1U);
}

}  // namespace
}  // namespace assay
