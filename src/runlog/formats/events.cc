#include "runlog/formats/events.h"

#include <event.pb-c.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <memory_resource>
#include <span>
#include <utility>

#include "runlog/formats/dict.h"
#include "runlog/formats/records.h"

namespace assay::runlog {
namespace {

constexpr int kSessionStart = 1;
enum TensorType { kFloat = 1, kDouble = 2, kInt32 = 3, kInt64 = 9 };

std::string_view text_of(const ProtobufCBinaryData& bytes) {
  return {reinterpret_cast<const char*>(bytes.data), bytes.len};
}

// A tensor has its numbers in a list, or else as raw bytes.
template <class Number>
std::optional<double> only_number(const Number* list, std::size_t count, std::string_view content) {
  if (count == 1) return static_cast<double>(*list);
  if (content.size() != sizeof(Number)) return std::nullopt;
  Number number;
  std::memcpy(&number, content.data(), content.size());
  return static_cast<double>(number);
}

std::optional<double> scalar_of(const Board__Value& value) {
  if (value.has_simple_value) return value.simple_value;
  if (value.tensor == nullptr) return std::nullopt;
  const Board__Tensor& tensor = *value.tensor;
  if (tensor.shape != nullptr && std::ranges::any_of(std::span(tensor.shape->dimensions, tensor.shape->n_dimensions),
                                                     [](const auto* dimension) { return dimension->size != 1; })) {
    return std::nullopt;
  }
  const std::string_view content = text_of(tensor.content);
  switch (tensor.type) {
    case kFloat:
      return only_number(tensor.floats, tensor.n_floats, content);
    case kDouble:
      return only_number(tensor.doubles, tensor.n_doubles, content);
    case kInt32:
      return only_number(tensor.int32s, tensor.n_int32s, content);
    case kInt64:
      return only_number(tensor.int64s, tensor.n_int64s, content);
    default:
      return std::nullopt;
  }
}

}  // namespace

class Events::State {
 public:
  State(RunBuilder& builder, std::string prefix) : records(builder), builder_(builder), prefix_(std::move(prefix)) {
    builder_.run().format = Format::kTensorBoard;
  }

  const Board__Event* next() {
    ProtobufCAllocator allocator{
        .alloc = [](void* arena, std::size_t size) { return static_cast<Arena*>(arena)->allocate(size); },
        .free = [](void*, void*) {},
        .allocator_data = &arena_};
    while (event_ == nullptr) {
      const std::optional<std::string_view> record = records.next();
      if (!record) break;
      arena_.release();
      event_ = board__event__unpack(&allocator, record->size(), reinterpret_cast<const std::uint8_t*>(record->data()));
      if (event_ == nullptr) records.skip("a record that is no event");
    }
    return event_;
  }

  void take_next() {
    const Board__Event& event = *std::exchange(event_, nullptr);
    // The first start among a file's points is no restart, but one that opens a later file is.
    if (event.has_file_version) start_restarts_ = true;
    if (event.session_log != nullptr && event.session_log->status == kSessionStart) {
      if (start_restarts_) builder_.drop_from_step(event.step, prefix_);
      start_restarts_ = has_started_ = true;
    }

    entry_.clear();
    if (event.wall_time > 0 && std::isfinite(event.wall_time)) entry_.timestamp = event.wall_time;
    if (event.summary != nullptr) {
      for (const Board__Value* value : std::span(event.summary->values, event.summary->n_values)) {
        take_value(*value, event.step);
      }
    }
    if (!entry_.metrics.empty()) start_restarts_ = has_started_;
    builder_.join(entry_);
  }

  Records records;

 private:
  using Arena = std::pmr::monotonic_buffer_resource;

  void take_value(const Board__Value& value, std::int64_t step) {
    const std::string_view tag = text_of(value.tag);
    if (value.tensor != nullptr && value.tensor->n_strings == 1) return take_text(tag, text_of(*value.tensor->strings));
    const std::optional<double> scalar = scalar_of(value);
    if (!scalar || tag.starts_with("_hparams_")) return;

    Column& column =
        builder_.column(tag.starts_with(prefix_) ? tag : std::string_view(name_ = prefix_ + std::string(tag)));
    const Field field = column.meaning.field;
    entry_.step = step;
    if (column.meaning.role && tag.starts_with("epoch_") && step >= 0) entry_.epoch = static_cast<double>(step);
    if (field == Field::kEpoch && tag == "train/epoch") builder_.run().counting.fractional_epochs = true;

    // An event has its own step and clock, and every scalar is a curve, whatever else its name says.
    const std::size_t count = entry_.metrics.size();
    if (field == Field::kEpoch || field == Field::kRunTime || field == Field::kTokensPerSecond ||
        column.meaning.is_fact()) {
      entry_.take(column, scalar, {}, Format::kTensorBoard);
      entry_.facts.elapsed_seconds.reset();
    }
    if (entry_.metrics.size() == count) entry_.metrics.push_back({&column, *scalar});
  }

  // A Trainer writes its arguments and its model's configuration as JSON.
  void take_text(std::string_view tag, std::string_view text) {
    Dict dict;
    if ((tag != "args/text_summary" && tag != "model_config/text_summary") || !dict.parse(text)) return;
    Entry settings;
    dict.fill(settings, builder_, Format::kTensorBoard);
    if (settings.facts.total_steps) settings.facts.total_epochs.reset();  // `max_steps` overrides the epochs.
    for (const Dict::Member& member : dict.members()) {
      if (member.key == "model_type" && !settings.facts.model) {
        settings.take(builder_.column("model"), {}, member.text, Format::kTensorBoard);
      }
    }
    entry_.facts = settings.facts;
  }

  RunBuilder& builder_;
  std::string prefix_;
  std::string name_;
  Entry entry_;
  std::array<std::byte, 4096> first_block_{};
  Arena arena_{first_block_.data(), first_block_.size()};
  const Board__Event* event_ = nullptr;  // In the arena.
  bool has_started_ = false;
  bool start_restarts_ = true;
};

Events::Events(RunBuilder& builder, std::string prefix) : state_(std::make_unique<State>(builder, std::move(prefix))) {}

Events::~Events() = default;

void Events::feed(std::string_view bytes) {
  append(bytes);
  while (next_time()) take_next();
}

void Events::append(std::string_view bytes) { state_->records.append(bytes); }

std::optional<double> Events::next_time() {
  const Board__Event* event = state_->next();
  return event == nullptr ? std::nullopt : std::optional(event->wall_time);
}

void Events::take_next() { state_->take_next(); }

}  // namespace assay::runlog
