// Reads the packed forms of panels.h into vectors whose lanes are rows. Highway includes it once for each target.
#if defined(ASSAY_FORMS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef ASSAY_FORMS_INL_H
#undef ASSAY_FORMS_INL_H
#else
#define ASSAY_FORMS_INL_H
#endif

#include <algorithm>
#include <bit>

#include "backend/cpu/kernels.h"
#include "backend/cpu/vectors-inl.h"

#if HWY_TARGET & ASSAY_TARGETS
HWY_BEFORE_NAMESPACE();
namespace assay::cpu::HWY_NAMESPACE {

inline constexpr hn::Repartition<std::uint8_t, FloatTag> u8;
inline constexpr hn::Repartition<std::int8_t, FloatTag> i8;
inline constexpr hn::Repartition<std::int16_t, FloatTag> i16;
using Codes = hn::Vec<decltype(u8)>;
using Ints = hn::Vec<decltype(i32)>;

inline constexpr bool kHasVnni = HWY_TARGET == HWY_AVX3_DL;
// Other x86 targets multiply bytes into 16-bit pairs, which hold only a few products before they must be widened.
inline constexpr bool kSumsInPairs = HWY_ARCH_X86 && !kHasVnni;

// The strips of one group.
struct Group {
  const std::uint8_t* first_plane;
  std::size_t plane_bytes;

  HWY_INLINE const std::uint8_t* plane(std::size_t index) const { return first_plane + index * plane_bytes; }
  HWY_INLINE Group from(std::size_t index) const { return {plane(index), plane_bytes}; }
  HWY_INLINE Codes load(std::size_t index, std::size_t row) const { return hn::Load(u8, plane(index) + 4 * row); }
};

// The first column in the group's planes, or with `odd` the second.
template <DataType kType>
HWY_INLINE Floats float_column(Group group, std::size_t odd, std::size_t row) {
  if (kType == DataType::f32) return hn::BitCast(f32, group.load(odd, row));
  if (kType == DataType::f16)
    return load_floats(reinterpret_cast<const std::uint16_t*>(group.plane(0)) + odd * kPanelRows + row);
  const auto words = hn::BitCast(u32, group.load(0, row));
  return hn::BitCast(f32, odd == 0 ? hn::ShiftLeft<16>(words) : hn::And(words, hn::Set(u32, 0xFFFF0000)));
}

// Some bits of each byte, moved from `kFrom` to `kTo`.
template <int kFrom, int kCount, int kTo = 0>
HWY_INLINE Codes bit_field(Codes bytes) {
  if constexpr (kFrom + kCount == 8 && kTo == 0) return hn::ShiftRight<kFrom>(bytes);
  auto words = hn::BitCast(u32, bytes);
  if constexpr (kFrom > kTo) words = hn::ShiftRight<kFrom - kTo>(words);
  if constexpr (kFrom < kTo) words = hn::ShiftLeft<kTo - kFrom>(words);
  return hn::And(hn::BitCast(u8, words), hn::Set(u8, ((1 << kCount) - 1) << kTo));
}

// A run is the columns that share a scale.
template <class Form>
struct Coded {
  static constexpr Coding kCoding = Form::kCoding;
  static constexpr std::size_t kRuns = Form::kGroupColumns / kCoding.run, kRunQuads = kCoding.run / 4;
  static constexpr bool kWide = kCoding.bits == 8 || kCoding.table;
  // Codes up to 255 would saturate a pair, so they multiply split cells.
  static constexpr bool kSplit = kWide && kSumsInPairs;
  // Arm multiplies signed bytes, so wide codes get their sign back and need no other start.
  static constexpr bool kSigned = kWide && !HWY_ARCH_X86;
  static constexpr std::size_t kQuadsPerPair =
      kWide ? 1 : std::min(kRunQuads, std::bit_floor(std::size_t{INT16_MAX} / (2 * 127 * ((1U << kCoding.bits) - 1))));
  static constexpr auto kStart = std::bit_cast<std::int32_t>(kRoundingShift);

  template <std::size_t kQuad>
  static HWY_INLINE Codes codes_of(Group group, std::size_t row) {
    const auto plane = [&](std::size_t index) ASSAY_INLINED { return group.load(index, row); };
    constexpr unsigned kBits = kCoding.bits;
    constexpr std::size_t kHalf = kQuad / 4;
    if constexpr (kBits == 8) {
      return kSigned ? hn::Xor(plane(kQuad), hn::Set(u8, 0x80)) : plane(kQuad);
    } else if constexpr (kBits == 6) {
      if constexpr (kQuad % 4 < 3) return bit_field<0, 6>(plane(3 * kHalf + kQuad % 4));
      return hn::Or(hn::Or(bit_field<6, 2>(plane(3 * kHalf)), bit_field<6, 2, 2>(plane(3 * kHalf + 1))),
                    bit_field<6, 2, 4>(plane(3 * kHalf + 2)));
    } else {
      const Codes low =
          kBits >= 4 ? bit_field<kHalf * 4, 4>(plane(kQuad % 4)) : bit_field<kQuad % 4 * 2, 2>(plane(kHalf));
      if constexpr (kBits % 2 == 1) return hn::Or(low, bit_field<kQuad, 1, kBits - 1>(plane(kBits - 1)));
      if constexpr (!kCoding.table) return low;
      const Codes levels = hn::BitCast(u8, hn::LoadDup128(i8, kIq4Levels));
      return hn::TableLookupBytes(kSigned ? levels : hn::Xor(levels, hn::Set(u8, 0x80)), low);
    }
  }

  // `kWhich` is 0 for the scales, and 1 for the minimums or offsets.
  template <std::size_t kWhich>
  static HWY_INLINE Floats scales_of(const Form::Scales& scales, std::size_t run, std::size_t row) {
    const Floats whole = load_floats(&scales.whole[kWhich][row]);
    if constexpr (Form::kSubRows == 0) {
      return whole;
    } else {
      const std::int8_t* bytes = &scales.subs.values[run + (Form::kSubNibbles ? 0 : kWhich * Form::kBlockRuns)][row];
      Ints subs = hn::PromoteTo(i32, hn::LoadU(hn::Rebind<std::int8_t, FloatTag>(), bytes));
      if constexpr (Form::kSubNibbles) subs = hn::And(hn::ShiftRight<4 * kWhich>(subs), hn::Set(i32, 15));
      return hn::Mul(whole, hn::ConvertTo(f32, subs));
    }
  }

  static std::int32_t half_sum(const InputCell::Rounded& input, std::size_t half) {
    return (kStart - input.q6_starts[half]) / 32;
  }

  // Where a run's integer sum starts.
  static std::int32_t start_of(const InputCell::Rounded& input, std::size_t run) {
    if (kWide) return kSigned ? kStart : input.q8_start;
    if (kCoding.zero == 0) return kStart;
    if (kRuns == 2) return kCoding.zero == 32 ? input.q6_starts[run] : kStart - kCoding.zero * half_sum(input, run);
    return kCoding.zero == 16 ? input.q5_start : input.q4_start;
  }

  // What a run's minimum multiplies.
  static float total_of(const InputCell::Rounded& input, std::size_t run) {
    return kRuns == 1 ? input.total : static_cast<float>(half_sum(input, run)) * input.step;
  }
};

}  // namespace assay::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
#endif

#endif
