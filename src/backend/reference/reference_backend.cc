// Runs a Program one row at a time. It is written to be read, not to be fast.
#include <map>
#include <utility>

#include "backend/backends.h"
#include "backend/reference/ops.h"
#include "base/error.h"

namespace assay {
namespace {

class ReferenceBackend final : public Backend {
 public:
  ReferenceBackend(Program program, Capacity capacity) : program_(std::move(program)), capacity_(capacity) {
    validate(program_);
    for (const Matrix& matrix : program_.weights) {
      matrix.read_rows(0, matrix.rows(), weights_.emplace_back(matrix.bytes()).data());
      matrix.release_rows(0, matrix.rows());
    }
    for (const Value& value : program_.values) values_.emplace_back(value.width);
  }

  std::string description() const override { return "cpu (scalar, 1 thread)"; }

  void submit(const Batch& batch) override {
    validate(batch, program_, capacity_);
    head_inputs_.clear();
    for (const Batch::Span& span : batch.spans) {
      for (std::size_t index = span.first_row; index < span.first_row + span.rows; ++index) {
        const Row row{batch.tokens[index], static_cast<std::size_t>(batch.positions[index]),
                      &batch.pages[span.first_page]};
        for (const Op& op : program_.ops) std::visit([&](const auto& each) { run(each, row); }, op);
        if (head_inputs_.size() < batch.output_rows.size() &&
            std::cmp_equal(batch.output_rows[head_inputs_.size()], index)) {
          head_inputs_.push_back(values_[program_.head.input]);
        }
      }
    }
  }

  std::span<float> logits(std::size_t first, std::size_t count) override {
    ensure(count <= capacity_.logit_rows && first + count <= head_inputs_.size(), "logits were asked for");
    const std::size_t vocabulary = program_.vocabulary();
    logits_.resize(count * vocabulary);
    for (std::size_t i = 0; i < count; ++i) {
      apply({program_.head.weight, {}}, head_inputs_[first + i],
            std::span(logits_).subspan(i * vocabulary, vocabulary));
    }
    return logits_;
  }

 private:
  struct Row {
    Token token;
    std::size_t position;
    const PageId* pages;
  };

  void apply(const Affine& map, std::span<const float> input, std::span<float> output) const {
    reference::multiply(program_.weights[map.weight].type(), weights_[map.weight].data(), map.bias, input, output);
  }

  std::vector<float> look_up(WeightId table, std::size_t index) const {
    const Matrix& matrix = program_.weights[table];
    std::vector<float> row(matrix.columns());
    decode(matrix.type(), &weights_[table][index * matrix.row_bytes()], row);
    return row;
  }

  void run(const Embed& op, const Row& row) {
    std::vector<float>& output = values_[op.output] = look_up(op.tokens, row.token);
    if (!op.positions) return;
    const std::vector<float> place = look_up(*op.positions, row.position);
    for (std::size_t i = 0; i < output.size(); ++i) output[i] += place[i];
  }

  void run(const Norm& op, const Row&) { reference::normalize(op, values_[op.input], values_[op.output]); }

  void run(const Linear& op, const Row&) {
    for (const auto& projection : op.projections) apply(projection.map, values_[op.input], values_[projection.output]);
  }

  void run(const Rope& op, const Row& row) {
    reference::rotate(op, row.position, values_[op.input], values_[op.output]);
  }

  void run(const Attention& op, const Row& row) {
    const std::size_t width = op.kv_heads * op.head_width;
    const auto cached = [&](std::size_t position) {
      std::vector<float>& page = cache_[{&op, row.pages[position / kPageTokens]}];
      page.resize(kPageTokens * 2 * width);
      return &page[position % kPageTokens * 2 * width];
    };
    float* own = cached(row.position);
    for (std::size_t i = 0; i < width; ++i) {
      own[i] = reference::round_for_cache(capacity_.kv_type, values_[op.key][i]);
      own[width + i] = reference::round_for_cache(capacity_.kv_type, values_[op.value][i]);
    }
    std::vector<reference::CachedRow> history;
    for (std::size_t position = 0; position <= row.position; ++position) {
      const float* key = cached(position);
      history.push_back({key, key + width});
    }
    reference::attend(op, values_[op.query], history, values_[op.output]);
  }

  void run(const Mlp& op, const Row&) {
    std::vector<float> hidden(program_.weights[op.up.weight].rows()), gate(hidden.size());
    apply(op.up, values_[op.input], hidden);
    if (op.gate) apply(*op.gate, values_[op.input], gate);
    for (std::size_t i = 0; i < hidden.size(); ++i) {
      hidden[i] = op.gate ? reference::activate(op.activation, gate[i]) * hidden[i]
                          : reference::activate(op.activation, hidden[i]);
    }
    apply(op.down, hidden, values_[op.output]);
  }

  void run(const Add& op, const Row&) {
    std::vector<float>& output = values_[op.output];
    for (std::size_t i = 0; i < output.size(); ++i) output[i] = values_[op.left][i] + values_[op.right][i];
  }

  const Program program_;
  const Capacity capacity_;
  std::vector<std::vector<std::byte>> weights_;
  std::vector<std::vector<float>> values_;
  std::map<std::pair<const Attention*, PageId>, std::vector<float>> cache_;
  std::vector<std::vector<float>> head_inputs_;
  std::vector<float> logits_;
};

}  // namespace

std::unique_ptr<Backend> make_reference_backend(Program program, Capacity capacity, Taps) {
  return std::make_unique<ReferenceBackend>(std::move(program), capacity);
}

}  // namespace assay
