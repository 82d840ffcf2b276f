// A set of strings as a tree of their bytes. Nodes are numbered from 0 without gaps, so that a caller can keep what it
// knows about each in a vector.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

namespace assay {

class ByteTrie {
 public:
  using Node = std::uint32_t;
  static constexpr Node kRoot = 0;

  // Gives the node at which `text` ends.
  Node insert(std::string_view text) {
    Node node = kRoot;
    for (const char byte : text) {
      if (const auto known = child(node, byte)) {
        node = *known;
        continue;
      }
      links_.push_back({.next_sibling = links_[node].first_child, .byte = byte});
      links_[node].first_child = links_.size() - 1;
      node = links_[node].first_child;
    }
    return node;
  }

  std::optional<Node> child(Node parent, char byte) const {
    for (Node node = links_[parent].first_child; node != kRoot; node = links_[node].next_sibling) {
      if (links_[node].byte == byte) return node;
    }
    return std::nullopt;
  }

  // Calls `visit(child, byte)`.
  template <class Visit>
  void for_each_child(Node parent, Visit visit) const {
    for (Node node = links_[parent].first_child; node != kRoot; node = links_[node].next_sibling) {
      visit(node, links_[node].byte);
    }
  }

  std::size_t size() const { return links_.size(); }

 private:
  // The root is nobody's child or sibling, so it stands for none.
  struct Links {
    Node first_child = kRoot;
    Node next_sibling = kRoot;
    char byte = 0;
  };
  std::vector<Links> links_ = std::vector<Links>(1);
};

}  // namespace assay
