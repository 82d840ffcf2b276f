#include "backend/backends.h"
#include "backend/test_taps.h"
#include "backend/value_layout.h"
#include "base/error.h"

namespace assay::testing {
namespace {

using enum DataType;

MakeBackend on_cpu(const std::string& isa, std::size_t threads) {
  return [=](const Program& program, const Capacity& capacity, Taps taps) {
    return make_cpu_backend(program, capacity, {threads, isa}, std::move(taps));
  };
}

Sequences sequences_of(std::initializer_list<std::size_t> lengths) {
  std::mt19937 random(3);
  return random_sequences(random, lengths, Shape{}.vocabulary);
}

std::vector<Shape> shapes() {
  return {{.types = {q8_0, bf16}, .window = 40}, {.width = 50, .inner = 70, .kv_heads = 4, .like_gpt2 = true}};
}

TEST(CpuTaps, ChangeNoLogitAndShowTheReferencesBitsForAnyInstructionSetThreadsAndChunks) {
  for (const Shape& shape : shapes()) {
    const TestProgram model(shape);
    const Sequences sequences = sequences_of({140, 1, 17});
    std::vector<Tap> every_value;
    for (const Op& op : model.program.ops) {
      for (const ValueId id : outputs_of(op)) every_value.push_back({id});
    }
    const TapBench reference{on_cpu("scalar", 1), model.program, sequences};
    const TappedRun untapped = reference.run({}), expected = reference.run(every_value);

    for (const std::string& isa : instruction_sets()) {
      for (const auto& [threads, chunk] : {std::pair{1U, 3U}, {2U, 200U}}) {
        const TapBench bench{on_cpu(isa, threads), model.program, sequences, chunk};
        // A last tap may lie before the last attention, on either side of the MLP that follows it, or at the very end.
        for (const auto& taps : {every_value, model.taps, {model.taps[1]}, {model.taps.end()[-3]}}) {
          const TappedRun run = bench.run(taps);
          EXPECT_EQ(differences(run.logits, untapped.logits), 0U) << isa;
          for (const auto& [id, values] : run.values) {
            EXPECT_EQ(differences(values, expected.values.at(id)), 0U) << isa << ", value " << id;
          }
        }
      }
    }
  }
}

TEST(CpuTaps, LaterOpsReadWhatAVisitLeaves) {
  for (const Shape& shape : shapes()) {
    const TestProgram model(shape);
    for (const std::string& isa : instruction_sets()) {
      SCOPED_TRACE(isa);
      expect_replacing_redirects_the_run({on_cpu(isa, 2), model.program, sequences_of({20, 5}), 9}, model.taps,
                                         model.streams);
    }
  }
}

TEST(CpuTaps, AVisitMayThrow) {
  const TestProgram model({});
  for (const std::string& isa : instruction_sets()) {
    expect_usable_after_a_visit_throws({on_cpu(isa, 2), model.program, sequences_of({20})}, model.streams[1]);
  }
}

TEST(CpuTaps, RefusesTapsThatCannotBeVisited) {
  const TestProgram model({});
  const auto ignore = [](ValueId, std::span<float>) {};
  for (const std::string& isa : instruction_sets()) {
    for (const Taps& taps : {Taps{{{model.program.values.size()}}, ignore}, Taps{{{1}, {1}}, ignore}, Taps{{{1}}}}) {
      EXPECT_THROW(on_cpu(isa, 1)(model.program, {f16, 1}, taps), Bug);
    }
  }
}

TEST(CpuTaps, WorkingMemoryDoesNotGrowWithTheLayers) {
  const TestProgram shallow({.layers = 2}), deep({.layers = 9});
  EXPECT_EQ(lay_out_values(deep.program, deep.program.ops.size()).floats_per_row,
            lay_out_values(shallow.program).floats_per_row);
}

}  // namespace
}  // namespace assay::testing
