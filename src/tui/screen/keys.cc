#include "tui/screen/keys.h"

#include <algorithm>
#include <bit>
#include <utility>

namespace assay::tui {
namespace {

constexpr std::string_view kPasteStart = "\x1b[200~";
constexpr std::string_view kPasteEnd = "\x1b[201~";

// Terminals paste a line's end as a carriage return.
Key pasted(std::string_view bytes) {
  Key key{Key::paste};
  char previous = 0;
  for (const char byte : bytes) {
    if (byte != '\n' || previous != '\r') key.text += byte == '\r' ? '\n' : byte;
    previous = byte;
  }
  return key;
}

// `name` is the sequence's last byte, or its number if that byte is a tilde.
std::optional<Key::Kind> named_key(std::string_view name) {
  constexpr std::pair<std::string_view, Key::Kind> kNames[] = {
      {"A", Key::up},    {"B", Key::down},    {"C", Key::right},     {"D", Key::left},     {"H", Key::home},
      {"F", Key::end},   {"1", Key::home},    {"7", Key::home},      {"4", Key::end},      {"8", Key::end},
      {"3", Key::erase}, {"5", Key::page_up}, {"6", Key::page_down}, {"Z", Key::back_tab},
  };
  for (const auto& [known, kind] : kNames) {
    if (name == known) return kind;
  }
  return std::nullopt;
}

// These give the number of bytes used, which is 0 while the key is not whole.

std::size_t read_sequence(std::string_view bytes, std::vector<Key>& keys) {
  if (bytes.starts_with(kPasteStart)) {
    const std::size_t end = bytes.find(kPasteEnd);
    if (end == std::string_view::npos) return 0;
    keys.push_back(pasted(bytes.substr(kPasteStart.size(), end - kPasteStart.size())));
    return end + kPasteEnd.size();
  }
  if (bytes.size() < 2) return 0;
  if (bytes[1] != '[' && bytes[1] != 'O') {
    if (bytes[1] >= ' ' && bytes[1] <= '~') return 2;  // Alt and a letter.
    keys.push_back({Key::escape});
    return 1;
  }
  if (bytes.starts_with("\x1b[[")) return bytes.size() < 4 ? 0 : 4;  // F1 to F5 on the Linux console.
  std::size_t last = 2;
  while (last < bytes.size() && bytes[last] >= ' ' && bytes[last] < '@') ++last;
  if (last == bytes.size()) return 0;
  if (bytes[last] < '@' || bytes[last] > '~') return last;
  const auto name = bytes[last] == '~' ? bytes.substr(2, bytes.find_first_of(";~") - 2) : bytes.substr(last, 1);
  if (const auto kind = named_key(name)) keys.push_back({*kind});
  return last + 1;
}

std::size_t read_key(std::string_view bytes, std::vector<Key>& keys) {
  const auto first = static_cast<unsigned char>(bytes.front());
  if (first == 0x1B) return read_sequence(bytes, keys);
  std::size_t length = 1;
  if (first == '\r' || first == '\n') {
    keys.push_back({Key::enter});
  } else if (first == '\t') {
    keys.push_back({Key::tab});
  } else if (first == 0x7F || first == '\b') {
    keys.push_back({Key::backspace});
  } else if (first < ' ') {
    keys.push_back({Key::control, std::string(1, static_cast<char>(first | 0x60))});
  } else {
    for (; std::cmp_less(length, std::countl_one(first)); ++length) {
      if (length == bytes.size()) return 0;
      if ((bytes[length] & 0xC0) != 0x80) break;
    }
    keys.push_back({Key::character, std::string(bytes.substr(0, length))});
  }
  return length;
}

}  // namespace

std::optional<int> row_after(const Key& key, int row, int last, int page) {
  const std::pair<Key::Kind, int> moves[] = {
      {Key::up, row - 1},           {Key::down, row + 1}, {Key::page_up, row - page},
      {Key::page_down, row + page}, {Key::home, 0},       {Key::end, last}};
  for (const auto& [kind, target] : moves) {
    if (key.kind == kind) return std::clamp(target, 0, std::max(last, 0));
  }
  return std::nullopt;
}

std::vector<Key> KeyReader::read(std::string_view bytes) {
  pending_ += bytes;
  std::vector<Key> keys;
  std::size_t used = 0;
  while (used < pending_.size()) {
    const std::size_t length = read_key(std::string_view(pending_).substr(used), keys);
    if (length == 0) break;
    used += length;
  }
  pending_.erase(0, used);
  return keys;
}

std::optional<int> KeyReader::patience_milliseconds() const {
  if (pending_.empty()) return std::nullopt;
  return pending_ == "\x1b" ? 50 : 1000;
}

std::vector<Key> KeyReader::give_up() {
  const std::string bytes = std::exchange(pending_, {});
  if (bytes == "\x1b") return {{Key::escape}};
  if (bytes.starts_with(kPasteStart)) return {pasted(std::string_view(bytes).substr(kPasteStart.size()))};
  return {};
}

}  // namespace assay::tui
