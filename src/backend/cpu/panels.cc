#include "backend/cpu/panels.h"

#include <algorithm>
#include <cstring>
#include <vector>

namespace assay::cpu {
namespace {

// For each form, `put` packs one panel from `rows` rows as the file has them, and `get` decodes one value.

template <DataType kType>
std::uint8_t* place_of(const PackedMatrix& matrix, std::size_t panel, std::size_t row, std::size_t column) {
  const std::size_t group = panel * matrix.panel_groups + column / 16, i = column % 16;
  if (kType == DataType::f32) return matrix.strip(i, group).bytes[row];
  auto* strip = reinterpret_cast<std::uint8_t*>(&matrix.strip(i / 2, group));
  return strip + 2 * (kType == DataType::f16 ? i % 2 * kPanelRows + row : 2 * row + i % 2);
}

template <DataType kType>
void put(FloatForm<kType>, const PackedMatrix matrix, std::size_t panel, const std::byte* stored, std::size_t rows) {
  constexpr std::size_t kSize = info(kType).block_bytes;
  const auto copy = [&]<std::size_t kCount>(std::size_t column) {
    std::uint8_t* to = place_of<kType>(matrix, panel, 0, column);
    for (std::size_t row = 0; row < rows; ++row) {
      std::memcpy(to + row * (kType == DataType::f16 ? 2 : 4), stored + (row * matrix.columns + column) * kSize,
                  kCount * kSize);
    }
  };
  std::size_t column = 0;
  for (; kType == DataType::bf16 && column + 2 <= matrix.columns; column += 2) copy.template operator()<2>(column);
  for (; column < matrix.columns; ++column) copy.template operator()<1>(column);
}

template <DataType kType>
float get(FloatForm<kType>, const PackedMatrix& matrix, std::size_t panel, std::size_t row, std::size_t column) {
  std::uint32_t bits = 0;
  std::memcpy(&bits, place_of<kType>(matrix, panel, row, column), info(kType).block_bytes);
  return kType == DataType::f32   ? std::bit_cast<float>(bits)
         : kType == DataType::f16 ? widen_f16(bits)
                                  : widen_bf16(bits);
}

// Four codes, or four bytes of a plane.
using Word = std::uint32_t;
constexpr Word kEachByte = 0x01010101;

template <unsigned kBits>
void planes_from(const Word (&quads)[8], Word (&planes)[kBits]) {
  constexpr unsigned kLowBits = kBits & ~1U;
  constexpr Word kLow = ((1 << kLowBits) - 1) * kEachByte;
  for (unsigned i = 0; i < 8; ++i) {
    if constexpr (kBits == 8) {
      planes[i] = quads[i];
    } else if constexpr (kBits == 6) {
      if (i % 4 < 3) planes[i / 4 * 3 + i % 4] = quads[i] | (quads[i | 3] << (6 - i % 4 * 2) & 0xC0 * kEachByte);
    } else {
      const Word low = kBits == kLowBits ? quads[i] : quads[i] & kLow;
      kLowBits == 4 ? planes[i % 4] |= low << i / 4 * 4 : planes[i / 4] |= low << i % 4 * 2;
      if (kBits != kLowBits) planes[kBits - 1] |= (quads[i] >> kLowBits & kEachByte) << i;
    }
  }
}

template <unsigned kBits>
int code_from(const PackedMatrix& matrix, std::size_t group, std::size_t row, std::size_t column) {
  const std::size_t quad = column / 4;
  const auto byte = [&](std::size_t plane) { return matrix.strip(plane, group).bytes[row][column % 4]; };
  if constexpr (kBits == 8) {
    return byte(quad);
  } else if constexpr (kBits == 6) {
    const std::size_t first = quad / 4 * 3;
    if (quad % 4 < 3) return byte(first + quad % 4) & 63;
    return byte(first) >> 6 | byte(first + 1) >> 6 << 2 | byte(first + 2) >> 6 << 4;
  } else {
    const int low = kBits >= 4 ? byte(quad % 4) >> quad / 4 * 4 & 15 : byte(quad / 4) >> quad % 4 * 2 & 3;
    return kBits % 2 == 0 ? low : low | (byte(kBits - 1) >> quad & 1) << (kBits - 1);
  }
}

template <class Form>
void put_scales(const UnpackedBlock& block, typename Form::Scales& scales, std::size_t row) {
  scales.whole[0][row] = block.scale;
  if constexpr (Form::kCoding.minimums) scales.whole[1][row] = block.minimum_scale;
  if constexpr (Form::kSubRows > 0) {
    for (std::size_t run = 0; run < Form::kBlockRuns; ++run) {
      std::int8_t& sub_scale = scales.subs.values[run][row] = block.sub_scales[run];
      if constexpr (Form::kSubNibbles) {
        sub_scale = static_cast<std::int8_t>(sub_scale | block.sub_minimums[run] << 4);
      } else if constexpr (Form::kCoding.minimums) {
        scales.subs.values[Form::kBlockRuns + run][row] = block.sub_minimums[run];
      }
    }
  }
}

template <class Stored>
void put(CodedForm<Stored>, const PackedMatrix matrix, std::size_t panel, const std::byte* stored, std::size_t rows) {
  using Form = CodedForm<Stored>;
  const std::size_t blocks = matrix.panel_groups / Form::kBlockGroups;
  for (std::size_t index = 0; index < blocks; ++index) {
    const std::size_t first_group = (panel * blocks + index) * Form::kBlockGroups;
    for (std::size_t row = 0; row < rows; ++row) {
      UnpackedBlock block;
      unpack<Stored>(stored + (row * blocks + index) * sizeof(Stored), block);
      put_scales<Form>(block, matrix.scales<Form>(first_group), row);
      for (std::size_t group = 0; group < Form::kBlockGroups; ++group) {
        Word quads[8], planes[Form::kPlanes] = {};
        std::memcpy(quads, block.codes + 32 * group, sizeof quads);
        planes_from(quads, planes);
        for (std::size_t i = 0; i < Form::kPlanes; ++i) {
          std::memcpy(matrix.strip(i, first_group + group).bytes[row], &planes[i], sizeof(Word));
        }
      }
    }
  }
}

template <class Stored>
float get(CodedForm<Stored>, const PackedMatrix& matrix, std::size_t panel, std::size_t row, std::size_t column) {
  using Form = CodedForm<Stored>;
  constexpr Coding kCoding = Form::kCoding;
  const std::size_t group = panel * matrix.panel_groups + column / 32;
  const auto& scales = matrix.scales<Form>(group);
  std::int8_t sub_scale = 1, sub_minimum = -1;
  if constexpr (Form::kSubRows > 0) {
    const std::size_t run = column / kCoding.run % Form::kBlockRuns;
    sub_scale = scales.subs.values[run][row];
    if constexpr (Form::kSubNibbles) {
      sub_minimum = static_cast<std::int8_t>(sub_scale >> 4 & 15);
      sub_scale &= 15;
    } else if constexpr (kCoding.minimums) {
      sub_minimum = scales.subs.values[Form::kBlockRuns + run][row];
    }
  }
  const int level = kCoding.level(code_from<kCoding.bits>(matrix, group, row, column % 32));
  float value = widen_f16(scales.whole[0][row]) * static_cast<float>(sub_scale) * static_cast<float>(level);
  if constexpr (kCoding.minimums) value -= widen_f16(scales.whole[1][row]) * static_cast<float>(sub_minimum);
  return value;
}

}  // namespace

PackedMatrix::PackedMatrix(const Matrix& source, Layout order)
    : type(source.type()), layout(order), rows(source.rows()), columns(source.columns()) {
  with_form(type, [&]<class Form>(Form) {
    panel_groups = (columns + Form::kGroupColumns - 1) / Form::kGroupColumns;
    const std::size_t groups = panels() * panel_groups;
    group_strips = group_strips_of<Form>(layout);
    if (layout == Layout::by_plane) {
      // Planes a multiple of 4 kB apart would share cache sets, and all cross into a new page at the same moment.
      plane_strips = groups + (groups >= 256 && groups % 8 == 0 ? 5 : 0);
      strips = Form::kPlanes * plane_strips;
    } else {
      plane_strips = 1;
      strips = Form::kPlanes * groups;
    }
    bytes = strips * sizeof(Strip);
    if constexpr (is_quantized(Form::kType)) bytes += groups / Form::kBlockGroups * sizeof(typename Form::Scales);
  });
}

void PackedMatrix::pack(const Matrix& source, std::size_t first, std::size_t last) const {
  std::vector<std::byte> stored(kPanelRows * source.row_bytes());
  for (std::size_t panel = first; panel < last; ++panel) {
    const std::size_t count = std::min(kPanelRows, rows - panel * kPanelRows);
    source.read_rows(panel * kPanelRows, count, stored.data());
    with_form(type, [&](auto form) { put(form, *this, panel, stored.data(), count); });
  }
}

void PackedMatrix::decode_row(std::size_t row, std::span<float> values) const {
  with_form(type, [&](auto form) {
    for (std::size_t i = 0; i < columns; ++i) values[i] = get(form, *this, row / kPanelRows, row % kPanelRows, i);
  });
}

}  // namespace assay::cpu
