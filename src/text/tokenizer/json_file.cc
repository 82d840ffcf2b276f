#include "text/tokenizer/json_file.h"

#include <utility>

#include "base/file.h"
#include "text/tokenizer/refusal.h"

namespace assay {
namespace {

class Reader final : public Json::json_sax_t {
 public:
  explicit Reader(TokenizerFile& file) : file_(file) {}

  bool null() override { return scalar(nullptr); }
  bool boolean(bool value) override { return scalar(value); }
  bool number_float(double value, const std::string& /*text*/) override { return scalar(value); }
  bool number_unsigned(std::uint64_t value) override { return number_integer(static_cast<std::int64_t>(value)); }
  bool binary(Json::binary_t& /*value*/) override { return false; }

  bool number_integer(std::int64_t value) override {
    if (place_ != Place::kVocabulary) return scalar(value);
    file_.vocabulary.add(value, key_);
    return true;
  }

  bool string(std::string& value) override {
    if (place_ == Place::kPair) {
      pair_.push_back(value);
    } else if (place_ == Place::kMerges) {
      const std::string_view both = value;
      const std::size_t space = both.find(' ');
      if (both.starts_with("#version")) return true;
      if (space == std::string_view::npos) throw Refusal::damaged("a merge is not a pair", both);
      add_merge(both.substr(0, space), both.substr(space + 1));
    } else {
      insert(value);
    }
    return true;
  }

  bool key(std::string& name) override {
    key_ = name;
    if (open_.size() == 1) in_model_ = name == "model";
    return true;
  }

  bool start_object(std::size_t /*size*/) override { return open(Json::object(), "vocab", Place::kVocabulary); }
  bool end_object() override { return close(); }

  bool start_array(std::size_t /*size*/) override {
    if (place_ != Place::kMerges) return open(Json::array(), "merges", Place::kMerges);
    place_ = Place::kPair;
    pair_.clear();
    return true;
  }

  bool end_array() override {
    if (place_ != Place::kPair) return close();
    if (pair_.size() != 2) throw Refusal::damaged("a merge is not a pair", pair_.empty() ? "" : pair_[0]);
    add_merge(pair_[0], pair_[1]);
    place_ = Place::kMerges;
    return true;
  }

  bool parse_error(std::size_t /*offset*/, const std::string& /*token*/, const Json::exception& error) override {
    throw Refusal::damaged("it is not valid JSON", json_error_text(error));
  }

 private:
  enum class Place { kTree, kVocabulary, kMerges, kPair };
  // The loader recurses over the tree.
  static constexpr std::size_t kDeepest = 64;

  Json& insert(Json value) {
    if (place_ != Place::kTree) throw Refusal::damaged("a value has the wrong type", key_);
    if (open_.empty()) return file_.tree = std::move(value);
    Json& parent = *open_.back();
    if (parent.is_array()) return parent.emplace_back(std::move(value));
    return parent[key_] = std::move(value);
  }

  bool scalar(Json value) {
    insert(std::move(value));
    return true;
  }

  // If this is the model's member `flat_member`, its content goes to `flat_place` instead of the tree.
  bool open(Json container, std::string_view flat_member, Place flat_place) {
    if (open_.size() == kDeepest) throw Refusal::damaged("it is nested too deeply", key_);
    open_.push_back(&insert(std::move(container)));
    if (in_model_ && open_.size() == 3 && key_ == flat_member) place_ = flat_place;
    return true;
  }

  bool close() {
    open_.pop_back();
    place_ = Place::kTree;
    return true;
  }

  void add_merge(std::string_view left, std::string_view right) {
    file_.merge_text.append(left).append(right);
    file_.merge_sizes.push_back({static_cast<std::uint32_t>(left.size()), static_cast<std::uint32_t>(right.size())});
  }

  TokenizerFile& file_;
  std::vector<Json*> open_;  // Only the last one grows, so none of them moves.
  std::string key_;
  bool in_model_ = false;
  Place place_ = Place::kTree;
  std::vector<std::string> pair_;
};

}  // namespace

TokenizerFile read_tokenizer_file(const std::filesystem::path& path) {
  TokenizerFile file;
  Reader reader(file);
  Json::sax_parse(MappedFile(path).text(), &reader);
  return file;
}

std::string_view json_error_text(const Json::exception& error) {
  const std::string_view what = error.what();
  return what.substr(what.find("] ") + 2);
}

}  // namespace assay
