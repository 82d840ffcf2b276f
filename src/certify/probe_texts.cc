#include "certify/probe_texts.h"

#include <fmt/format.h>

#include <random>

namespace assay {
namespace {

constexpr std::string_view kProse =
    "The lighthouse had been automatic for thirty years, yet somebody still climbed its stairs each Sunday to wipe the "
    "salt from the glass. \"It isn't necessary,\" the harbour office wrote, twice. Nobody answered. In winter, when "
    "the ferry couldn't cross and the shops shut at four, the islanders would glance up from their kitchens, count the "
    "eleven seconds between one flash and the next, and go back to peeling potatoes; they'd have noticed at once if it "
    "had been twelve.";

constexpr std::string_view kCode = R"(def longest_gap(times: list[float]) -> float:
    """Seconds between the farthest neighbours."""
    if len(times) < 2:
        raise ValueError(f"need 2, got {len(times)}")
    ordered = sorted(times)
    return max(b - a for a, b in zip(ordered, ordered[1:]))

for (int i = 0; i != 0x1F; ++i) {
	mask |= bits[i] << i;  // low first
}
)";

// The accents of "café" and "Việt" are combining marks, and the spaces include a no-break and an ideographic one.
constexpr std::string_view kScripts =
    " Cafe\u0301 für  3,50\u00A0€ 🙂\r\n今天下雨。\u3000Река шумит.\t\tこんにちは 1234567 مرحبا   नदी 강물 νερό "
    "Vie\u0323\u0302t 👩\u200D🔬 x²≤½ I'LL\n\n\n ";

constexpr NamedText kShortTexts[] = {{"prose", kProse}, {"code", kCode}, {"scripts", kScripts}};

// The spaces around one message show whether a template trims.
constexpr std::string_view kChats[] = {
    R"([{"role": "system", "content": "You help a baker. Be brief."},
        {"role": "user", "content": "Why is my rye loaf so dense?"},
        {"role": "assistant", "content": "Rye has little gluten. Add some wheat."},
        {"role": "user", "content": " How much, for 750 g?\n"}])",
    R"([{"role": "user", "content": "Why is my rye loaf so dense?"},
        {"role": "assistant", "content": "Rye has little gluten, so it traps less gas. Add some wheat."},
        {"role": "user", "content": " How much, for 750 g?\n"}])",
};

constexpr std::string_view kPeople[] = {"the pilot",    "our cook",          "the botanist", "the youngest deckhand",
                                        "the engineer", "a passing trader",  "the surveyor", "the doctor",
                                        "the skipper",  "an elderly farmer", "the map-maker"};
constexpr std::string_view kPlaces[] = {"the ruined mill",           "a gravel island",     "the second lock",
                                        "a bend thick with willows", "the customs house",   "the railway bridge",
                                        "a flooded quarry",          "the salt marsh",      "an orchard gone wild",
                                        "the old ferry landing",     "a village of potters"};
constexpr std::string_view kThings[] = {"a brass compass", "two sacks of lentils", "the spare anchor", "a box of fuses",
                                        "a coil of rope",  "last year's charts",   "a jar of honey",   "the rain gauge",
                                        "a cracked oar",   "some dry firewood",    "the only kettle"};
constexpr std::string_view kWeather[] = {
    "Fog lay on the water until noon", "It rained without a pause",   "The morning was cold and perfectly clear",
    "A hot wind blew from the south",  "Thunder woke us before dawn", "There was frost on the deck",
    "The sky stayed low and yellow"};

// {0} and {1} are people, {2} a place, {3} a thing and {4} a number.
constexpr std::string_view kEvents[] = {
    "Near {2} the channel narrows to {4} metres, and {0} insisted on sounding every yard of it.",
    "We traded {3} for fresh eggs, which {0} considers a poor bargain.",
    "\"Has anyone seen {3}?\" asked {0}, who had been sitting on it since breakfast.",
    "According to {0}, herons nest behind {2}; we counted {4} before the light failed.",
    "The engine coughed, stalled, and would not start again until {0} had cleaned the filter.",
    "Sample no. {4} came up brown with silt, although the water looked clean from above.",
    "An argument broke out between {0} and {1} over whether rivers grow longer as they age.",
    "Children followed us along the bank as far as {2}, shouting questions that we could not hear.",
    "If the level drops any further, we shall have to unload {3} and drag the boat across.",
    "I spent the afternoon copying figures into the ledger (pages 12-{4}) while {0} slept.",
    "Nobody remembers who built {2}, but {0} says that it appears on maps three centuries old.",
    "Supper was onion soup, smoked eel and a pudding about which the less said the better.",
    "A letter was waiting for {0}: the committee wants our report {4} days earlier than agreed.",
    "Why should the current run faster on the inner side here? Even {0} has no explanation.",
    "Towards evening {0} taught {1} a song about a miller's daughter and a dishonest goose.",
    "We left {3} at {2}, wrapped in oilcloth, to be collected on the way home.",
    "The cliffs show bands of chalk, clay and flint, tilted like books on a half-empty shelf.",
    "Something large struck the hull after midnight; by lantern it proved to be a drowned oak.",
    "The toll came to {4} crowns, and {0} demanded a receipt for every one of them.",
    "Otters! A whole family, rolling in the shallows below {2} as though we did not exist.",
    "My boots have finally split, so {0} has patched them with tar and a strip of sail.",
    "Once the instruments had dried, we measured the flow again and got a different answer.",
    "It is strange how quickly one forgets streets, clocks and the noise of other people's doors.",
};

}  // namespace

std::span<const NamedText> short_texts() { return kShortTexts; }
std::span<const std::string_view> chats() { return kChats; }

std::string journal_entry(std::size_t day) {
  constexpr std::size_t kEventsEachDay = 4;
  std::mt19937 random(day);  // The standard fixes its numbers, but not those of its distributions.
  const auto any = [&](std::span<const std::string_view> choices) { return choices[random() % choices.size()]; };

  std::string entry = fmt::format("Day {}. {}.", day + 1, any(kWeather));
  for (std::size_t turn = day * kEventsEachDay; turn < (day + 1) * kEventsEachDay; ++turn) {
    // The count of events is prime, so each stride visits all of them, and every round has another order.
    constexpr std::size_t kCount = std::size(kEvents);
    const std::size_t stride = 1 + (turn / kCount * 5) % (kCount - 1);
    const std::size_t person = random() % std::size(kPeople);
    const std::string_view place = any(kPlaces), thing = any(kThings);
    entry += ' ' + fmt::format(fmt::runtime(kEvents[turn * stride % kCount]), kPeople[person],
                               kPeople[(person + 1) % std::size(kPeople)], place, thing, 14 + random() % 80);
  }
  return entry + "\n\n";
}

}  // namespace assay
