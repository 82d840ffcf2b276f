// Products of plain rows of floats, for adapters and backward passes, and what brings packed weights into that form.
#include "backend/cpu/targets.h"

#include <algorithm>

#include "backend/cpu/kernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/float_kernels.cc"
#include <hwy/foreach_target.h>

#include "backend/cpu/forms-inl.h"

#if HWY_TARGET & ASSAY_TARGETS
HWY_BEFORE_NAMESPACE();
namespace assay::cpu::HWY_NAMESPACE {
namespace {

// A tile of dot products has this many rows of the matrix, and up to this many inputs.
constexpr std::size_t kDotRanks = 4 * kLanes / kSumLanes * (kLanes == 4 ? 2 : 1);
constexpr std::size_t kDotInputs = kLanes == kSumLanes ? 4 : 2;

template <std::size_t kInputs>
HWY_NOINLINE void narrow_tile(const Narrowing& job, std::size_t first_rank, std::size_t first_input) {
  // Past the last rank it repeats that one, and drops the result.
  const float *rows[kDotRanks], *inputs[kInputs];
  for (std::size_t r = 0; r < kDotRanks; ++r) rows[r] = job.matrix[std::min(first_rank + r, job.rank - 1)];
  for (std::size_t t = 0; t < kInputs; ++t) inputs[t] = job.input[job.picks[first_input + t]];
  LaneSum sums[kDotRanks][kInputs];
  const auto add = [&](std::size_t part, const auto& load) ASSAY_INLINED {
    ASSAY_UNROLL
    for (std::size_t i = 0; i < kDotRanks * kInputs; ++i) {
      Floats& sum = sums[i / kInputs][i % kInputs].parts[part];
      sum = hn::MulAdd(load(rows[i / kInputs]), load(inputs[i % kInputs]), sum);
    }
  };
  const std::size_t width = job.width, whole = width / kSumLanes * kSumLanes;
  for (std::size_t first = 0; first < whole; first += kSumLanes) {
    ASSAY_UNROLL
    for (std::size_t part = 0; part < kSumVectors; ++part)
      add(part, [&](const float* row) ASSAY_INLINED { return load_floats(row + first + part * kLanes); });
  }
  ASSAY_UNROLL
  for (std::size_t part = 0; part < kSumVectors; ++part) {
    const std::size_t i = whole + part * kLanes;
    if (i < width) add(part, [&](const float* row) ASSAY_INLINED { return load_floats(row + i, width - i); });
  }
  ASSAY_UNROLL
  for (std::size_t i = 0; i < kDotRanks * kInputs; ++i) {
    const std::size_t r = first_rank + i / kInputs;
    const float dot = sums[i / kInputs][i % kInputs].fold();
    if (r < job.rank) job.output[(first_input + i % kInputs) * job.rank + r] = dot * job.scale;
  }
}

void narrow(const Narrowing& job) {
  for (std::size_t input = 0; input < job.picks.size(); input += kDotInputs) {
    for (std::size_t rank = 0; rank < job.rank; rank += kDotRanks) {
      with_constant<kDotInputs>(job.picks.size() - input,
                                [&](auto inputs) HWY_ATTR { narrow_tile<inputs.value>(job, rank, input); });
    }
  }
}

constexpr std::size_t kSumRows = 6;
constexpr std::size_t kWideVectors = kHas32Registers ? 4 : 2;

// With one vector, it may be a part of one.
template <std::size_t kRows, std::size_t kVectors>
HWY_NOINLINE void accumulate_tile(const Accumulation& job, std::size_t row, std::size_t column) {
  const std::size_t count = kVectors == 1 ? job.columns - column : kLanes;
  float* outputs[kRows];
  const float* lefts[kRows];
  Floats sums[kRows][kVectors];
  ASSAY_UNROLL
  for (std::size_t i = 0; i < kRows; ++i) {
    outputs[i] = job.output[job.picks != nullptr ? job.picks[row + i] : row + i] + column;
    lefts[i] = job.left[row + i];
    ASSAY_UNROLL
    for (std::size_t v = 0; v < kVectors; ++v)
      sums[i][v] = job.from_zero ? hn::Zero(f32) : load_floats(outputs[i] + v * kLanes, count);
  }
  const float* right = job.right.data + column;
  const std::size_t step = job.left_step, stride = job.right.stride;
  ASSAY_ROLLED
  for (std::size_t left = job.depth, k = 0; left > 0; --left, k += step, right += stride) {
    Floats rights[kVectors];
    ASSAY_UNROLL
    for (std::size_t v = 0; v < kVectors; ++v) rights[v] = load_floats(right + v * kLanes, count);
    ASSAY_UNROLL
    for (std::size_t i = 0; i < kRows; ++i) {
      const Floats factor = hn::Set(f32, lefts[i][k]);
      ASSAY_UNROLL
      for (std::size_t v = 0; v < kVectors; ++v) sums[i][v] = hn::MulAdd(factor, rights[v], sums[i][v]);
    }
  }
  ASSAY_UNROLL
  for (std::size_t i = 0; i < kRows * kVectors; ++i)
    store_floats(sums[i / kVectors][i % kVectors], outputs[i / kVectors] + i % kVectors * kLanes, count);
}

// The columns are the outer loop, so that their part of `right` stays in the cache while all rows pass.
void accumulate(const Accumulation& job) {
  const std::size_t tiles = (job.rows + kSumRows - 1) / kSumRows;
  for (std::size_t column = 0; column < job.columns;) {
    const bool is_wide = job.columns - column >= kWideVectors * kLanes;
    for (std::size_t tile = 0, row = 0; tile < tiles; ++tile) {
      // The last two are nearly equal: 8 rows go as 4 and 4.
      const std::size_t count = tile + 2 == tiles ? (job.rows - row) / 2 : std::min(kSumRows, job.rows - row);
      with_constant<kSumRows>(count, [&](auto rows) HWY_ATTR {
        is_wide ? accumulate_tile<rows.value, kWideVectors>(job, row, column)
                : accumulate_tile<rows.value, 1>(job, row, column);
      });
      row += count;
    }
    column += is_wide ? kWideVectors * kLanes : kLanes;
  }
}

// Each round is a perfect shuffle.
HWY_INLINE void transpose_square(Strided<const float> input, Strided<float> output) {
  Floats lines[2][kLanes];
  ASSAY_UNROLL
  for (std::size_t i = 0; i < kLanes; ++i) lines[0][i] = load_floats(input[i]);
  constexpr std::size_t kRounds = std::countr_zero(kLanes);
  ASSAY_UNROLL
  for (std::size_t round = 0; round < kRounds; ++round) {
    ASSAY_UNROLL
    for (std::size_t i = 0; i < kLanes / 2; ++i) {
      const Floats first = lines[round % 2][i], second = lines[round % 2][i + kLanes / 2];
      lines[1 - round % 2][2 * i] = hn::InterleaveWholeLower(f32, first, second);
      lines[1 - round % 2][2 * i + 1] = hn::InterleaveWholeUpper(f32, first, second);
    }
  }
  ASSAY_UNROLL
  for (std::size_t i = 0; i < kLanes; ++i) store_floats(lines[kRounds % 2][i], output[i]);
}

HWY_NOINLINE void transpose(Strided<const float> input, std::size_t rows, std::size_t columns, Strided<float> output) {
  const std::size_t whole_rows = rows / kLanes * kLanes, whole_columns = columns / kLanes * kLanes;
  for (std::size_t i = 0; i < whole_rows; i += kLanes) {
    for (std::size_t j = 0; j < whole_columns; j += kLanes)
      transpose_square({input[i] + j, input.stride}, {output[j] + i, output.stride});
  }
  for (std::size_t i = whole_columns == columns ? whole_rows : 0; i < rows; ++i) {
    for (std::size_t j = i < whole_rows ? whole_columns : 0; j < columns; ++j) output[j][i] = input[i][j];
  }
}

using GroupColumns = float[kInputBlock][kPanelRows];

template <DataType kType>
HWY_INLINE void decode_group(FloatForm<kType>, const PackedMatrix&, Group group, std::size_t, GroupColumns& columns) {
  for (std::size_t i = 0; i < FloatForm<kType>::kGroupColumns; ++i) {
    const Group pair = group.from(i / 2 * FloatForm<kType>::kPlanes / 8);
    for (std::size_t row = 0; row < kPanelRows; row += kLanes)
      store_floats(float_column<kType>(pair, i % 2, row), &columns[i][row]);
  }
}

template <class Stored>
HWY_INLINE void decode_group(CodedForm<Stored>, const PackedMatrix& weights, Group group, std::size_t index,
                             GroupColumns& columns) {
  using Form = CodedForm<Stored>;
  using Reader = Coded<Form>;
  const auto& scales = weights.scales<Form>(index);
  ASSAY_ROLLED
  for (std::size_t row = 0; row < kPanelRows; row += kLanes) {
    Codes quads[8];
    for_each_index<8>([&](auto i) ASSAY_INLINED { quads[i] = Reader::template codes_of<i.value>(group, row); });
    ASSAY_ROLLED
    for (std::size_t quad = 0; quad < 8; ++quad) {
      const std::size_t run = index % Form::kBlockGroups * Reader::kRuns + quad / Reader::kRunQuads;
      const Floats scale = Reader::template scales_of<0>(scales, run, row);
      auto codes = hn::BitCast(u32, Reader::kSigned ? hn::Xor(quads[quad], hn::Set(u8, 0x80)) : quads[quad]);
      ASSAY_UNROLL
      for (std::size_t i = 0; i < 4; ++i, codes = hn::ShiftRight<8>(codes)) {
        const Ints code = hn::BitCast(i32, hn::And(codes, hn::Set(u32, 0xFF)));
        const Ints level = hn::Sub(code, hn::Set(i32, Reader::kWide ? 128 : Form::kCoding.zero));
        Floats value = hn::Mul(scale, hn::ConvertTo(f32, level));
        if constexpr (Form::kCoding.minimums) {
          const Floats minimum = Reader::template scales_of<1>(scales, run, row);
          value = Form::kBlockRuns == 1 ? hn::Add(value, minimum) : hn::Sub(value, minimum);
        }
        store_floats(value, &columns[4 * quad + i][row]);
      }
    }
  }
}

template <class Form>
HWY_NOINLINE void unpack_as(const PackedMatrix& weights, std::size_t panel, std::size_t first_column,
                            Strided<float> output) {
  alignas(64) GroupColumns columns;
  const std::size_t end = std::min(weights.columns, first_column + kInputBlock);
  for (std::size_t column = first_column; column < end; column += Form::kGroupColumns) {
    const std::size_t index = panel * weights.panel_groups + column / Form::kGroupColumns;
    const Group group{weights.strip(0, index).bytes[0], weights.plane_strips * sizeof(Strip)};
    // A strip of columns goes on in the next panels, which no prefetcher foresees.
    for (std::size_t plane = 0; plane < Form::kPlanes; ++plane) {
      const std::uint8_t* ahead = weights.strip(plane, index + 2 * weights.panel_groups).bytes[0];
      __builtin_prefetch(ahead, 0, 2);
      __builtin_prefetch(ahead + 64, 0, 2);
    }
    decode_group(Form{}, weights, group, index, columns);
    transpose({columns[0], kPanelRows}, Form::kGroupColumns, kPanelRows,
              {output.data + (column - first_column), output.stride});
  }
}

void unpack(const PackedMatrix& weights, std::size_t panel, std::size_t first_column, Strided<float> output) {
  with_form(weights.type, []<class Form>(Form) { return &unpack_as<Form>; })(weights, panel, first_column, output);
}

}  // namespace

void fill_float_kernels(Kernels& table) {
  table.narrow = narrow;
  table.accumulate = accumulate;
  table.transpose = transpose;
  table.unpack = unpack;
}

}  // namespace assay::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
#endif
