// Between rows in memory and one Vec for each column, with a row in each lane.
#pragma once

#include "simd.h"

namespace smgjax {

template <int kHalf, size_t... kLane>
SMGJAX_INLINE Vec interleave(Vec a, Vec b, std::index_sequence<kLane...>) {
#if defined(__clang__)
  return __builtin_shufflevector(a, b, (kHalf * kLanes / 2 + kLane / 2 + kLane % 2 * kLanes)...);
#else
  return __builtin_shuffle(a, b, Ints{(kHalf * kLanes / 2 + kLane / 2 + kLane % 2 * kLanes)...});
#endif
}

SMGJAX_INLINE void transpose(Vec (&square)[kLanes]) {
  constexpr auto lanes = std::make_index_sequence<kLanes>();
#pragma GCC unroll 4
  for (int round = 0; round < __builtin_ctz(kLanes); ++round) {
    Vec mixed[kLanes];
#pragma GCC unroll 8
    for (int i = 0; i < kLanes / 2; ++i) {
      mixed[2 * i] = interleave<0>(square[i], square[i + kLanes / 2], lanes);
      mixed[2 * i + 1] = interleave<1>(square[i], square[i + kLanes / 2], lanes);
    }
#pragma GCC unroll 16
    for (int i = 0; i < kLanes; ++i) square[i] = mixed[i];
  }
}

// Rows that follow one another. A prefetch cannot fault, so those ahead need not exist.
struct Run {
  float* first;
  int64_t width;

  SMGJAX_INLINE float* row(int64_t i) const { return first + i * width; }
  SMGJAX_INLINE void prefetch(int64_t i, int64_t column) const {
    const int64_t ahead = kLanes * (width + column) + i * kLanes;
    __builtin_prefetch(reinterpret_cast<const void*>(uintptr_t(first) + 4 * ahead), 0, 2);
  }
  SMGJAX_INLINE static void write(float* to, Vec x, int64_t count) { store(to, x, count); }
};

SMGJAX_INLINE Run run_of(const float* rows, int64_t first, int64_t width) {
  return {const_cast<float*>(rows) + first * width, width};
}

// Rows of a table, by their numbers. One may come twice, so what is written is added.
struct Picks {
  float* table;
  const int32_t *numbers, *ahead;
  int64_t width;

  Picks(float* table, const int32_t* numbers, int64_t left, int64_t width)
      : table(table), numbers(numbers), ahead(numbers + kLanes * (left >= 2 * kLanes)), width(width) {}

  SMGJAX_INLINE float* row(int64_t i) const { return table + numbers[i] * width; }
  SMGJAX_INLINE void prefetch(int64_t i, int64_t column) const {
    __builtin_prefetch(table + ahead[i] * width + column, 0, 2);
  }
  SMGJAX_INLINE static void write(float* to, Vec x, int64_t count) {
    store(to, load(to, count) + x, count);
  }
};

// Takes up to kLanes rows. The last one fills any spare lanes.
template <class Rows>
inline void rows_to_lanes(const Rows rows, int64_t count, Vec* columns) {
  if (count >= kLanes && rows.width % kLanes == 0) {
    for (int64_t first = 0; first < rows.width; first += kLanes) {
      Vec square[kLanes];
#pragma GCC unroll 16
      for (int i = 0; i < kLanes; ++i) {
        rows.prefetch(i, first);
        square[i] = load(rows.row(i) + first, kLanes);
      }
      transpose(square);
#pragma GCC unroll 16
      for (int i = 0; i < kLanes; ++i) columns[first + i] = square[i];
    }
    return;
  }
  for (int64_t lane = 0; lane < kLanes; ++lane) {
    const float* row = rows.row(std::min(lane, count - 1));
    for (int64_t column = 0; column < rows.width; ++column) columns[column][lane] = row[column];
  }
}

template <class Rows>
inline void lanes_to_rows(const Vec* columns, int64_t count, const Rows rows) {
  if (count >= kLanes && rows.width % kLanes == 0) {
    for (int64_t first = 0; first < rows.width; first += kLanes) {
      Vec square[kLanes];
#pragma GCC unroll 16
      for (int i = 0; i < kLanes; ++i) {
        rows.prefetch(i, first);
        square[i] = columns[first + i];
      }
      transpose(square);
#pragma GCC unroll 16
      for (int i = 0; i < kLanes; ++i) Rows::write(rows.row(i) + first, square[i], kLanes);
    }
    return;
  }
  for (int64_t lane = 0; lane < std::min<int64_t>(count, kLanes); ++lane) {
    for (int64_t first = 0; first < rows.width; first += kLanes) {
      const int64_t left = std::min<int64_t>(rows.width - first, kLanes);
      Vec part = {};
      for (int64_t i = 0; i < left; ++i) part[i] = columns[first + i][lane];
      Rows::write(rows.row(lane) + first, part, left);
    }
  }
}

// One vector for each place in a batch: in that order, or at `numbers` in a table.
struct Vectors {
  float* data;
  const int32_t* numbers;

  int64_t number(int64_t place) const { return numbers ? numbers[place] : place; }

  template <class Use>
  SMGJAX_INLINE void from(int64_t place, int64_t left, int64_t width, Use use) const {
    if (numbers) return use(Picks(data, numbers + place, left, width));
    use(run_of(data, place, width));
  }
};

}  // namespace smgjax
