// Sparse products, top lists and WALS's solves. Each runs on its caller's thread.
#pragma once

#include <functional>
#include <vector>

#include "simd.h"

namespace smgjax {

struct Csr {
  const int32_t *starts, *columns;
  const float* values;
  int64_t rows, width;
};

// Columns `first` onwards of one row of a · dense, `kWide` Vecs of them at most.
template <int kWide>
SMGJAX_INLINE void strip_of_row(const Csr& a, int64_t row, const float* dense, int64_t width,
                                int64_t first, int64_t count, float* out) {
  Vec sums[kWide] = {};
  for (int32_t entry = a.starts[row]; entry < a.starts[row + 1]; ++entry) {
    const float* from = dense + a.columns[entry] * width + first;
#pragma GCC unroll 8
    for (int i = 0; i < kWide; ++i) sums[i] += a.values[entry] * load(from + i * kLanes, count);
  }
  for (int i = 0; i < kWide; ++i) store(out + row * width + first + i * kLanes, sums[i], count);
}

inline void times_dense(const Csr& a, const float* dense, int64_t width, float* out) {
  auto strips = [&](auto wide, int64_t first, int64_t count) {
    for (int64_t row = 0; row < a.rows; ++row) {
      strip_of_row<wide()>(a, row, dense, width, first, count, out);
    }
    return wide() * kLanes;
  };
  int64_t first = 0;
  while (width - first >= 8 * kLanes) first += strips(std::integral_constant<int, 8>(), first, kLanes);
  while (width - first >= 4 * kLanes) first += strips(std::integral_constant<int, 4>(), first, kLanes);
  while (width - first >= 2 * kLanes) first += strips(std::integral_constant<int, 2>(), first, kLanes);
  while (first < width) first += strips(std::integral_constant<int, 1>(), first, width - first);
}

// Calls `add(column, value)` for each term of one row of a · b.
template <class Add>
SMGJAX_INLINE void each_term(const Csr& a, const Csr& b, int64_t row, Add add) {
  for (int32_t entry = a.starts[row]; entry < a.starts[row + 1]; ++entry) {
    const int32_t middle = a.columns[entry], end = b.starts[middle + 1];
    const float weight = a.values[entry];
    for (int32_t at = b.starts[middle]; at < end; ++at) add(b.columns[at], weight * b.values[at]);
  }
}

inline void times_sparse(const Csr& a, const Csr& b, float* out) {
  for (int64_t row = 0; row < a.rows; ++row, out += b.width) {
    std::fill_n(out, b.width, 0.0f);
    each_term(a, b, row, [out](int32_t column, float value) { out[column] += value; });
  }
}

// A score and a number in one word. The higher score is the larger key, and then the lower number.
SMGJAX_INLINE uint64_t to_key(float score, uint32_t number) {
  uint32_t bits;
  std::memcpy(&bits, &score, 4);
  return uint64_t(bits >> 31 ? ~bits : bits | 0x80000000u) << 32 | ~number;
}

SMGJAX_INLINE float score_of(uint64_t key) {
  const uint32_t bits = key >> 63 ? uint32_t(key >> 32) & 0x7fffffffu : ~uint32_t(key >> 32);
  float score;
  std::memcpy(&score, &bits, 4);
  return score;
}

// Leaves the `count` largest keys, the least of them last.
inline void keep_largest(std::vector<uint64_t>& keys, int64_t count) {
  if (int64_t(keys.size()) <= count) return;
  std::nth_element(keys.begin(), keys.begin() + count - 1, keys.end(), std::greater<>());
  keys.resize(count);
}

// The `count` largest entries of each row of a · b, whose terms are positive, with -1 for none.
// Row i leaves out column `diagonal + i`.
inline void strongest(const Csr& a, const Csr& b, int64_t diagonal, int64_t count, int32_t* columns,
                      float* values) {
  std::vector<float> sums(b.width);
  std::vector<int32_t> touched(b.width + 1);
  std::vector<uint64_t> keys;
  for (int64_t row = 0; row < a.rows; ++row) {
    int64_t found = 0;
    each_term(a, b, row, [&](int32_t column, float value) {
      touched[found] = column;
      found += sums[column] == 0 && value > 0;
      sums[column] += value;
    });
    keys.clear();
    for (int64_t i = 0; i < found; ++i) {
      const float sum = std::exchange(sums[touched[i]], 0);
      if (touched[i] != diagonal + row) keys.push_back(to_key(sum, touched[i]));
    }
    keep_largest(keys, count);
    for (uint64_t key : keys) *columns++ = ~uint32_t(key), *values++ = score_of(key);
    for (int64_t i = keys.size(); i < count; ++i) *columns++ = -1, *values++ = 0;
  }
}

// The `places` of each row's best columns, in order, with -1 for none. The lower place wins a tie.
// What is hidden, 0 or not a number is left out.
inline void best_places(const float* scores, const Csr& hidden, const int32_t* places,
                        int64_t count, int32_t* out) {
  std::vector<int64_t> hidden_in(hidden.width, -1);
  std::vector<uint64_t> keys;
  for (int64_t row = 0; row < hidden.rows; ++row, scores += hidden.width) {
    for (int32_t at = hidden.starts[row]; at < hidden.starts[row + 1]; ++at) {
      hidden_in[hidden.columns[at]] = row;
    }
    keys.clear();
    Vec bar = splat(-INFINITY);
    for (int64_t first = 0; first < hidden.width; first += kLanes) {
      const Vec x = load(scores + first, hidden.width - first);
      unsigned lanes = lanes_above((x != 0) & (x == x) ? x : splat(-INFINITY), bar);
      for (; lanes; lanes &= lanes - 1) {
        const int64_t column = first + __builtin_ctz(lanes);
        if (hidden_in[column] != row) keys.push_back(to_key(scores[column], places[column]));
      }
      if (int64_t(keys.size()) > 2 * count) {
        keep_largest(keys, count);
        bar = splat(std::nextafter(score_of(keys.back()), -INFINITY));
      }
    }
    keep_largest(keys, count);
    std::sort(keys.begin(), keys.end(), std::greater<>());
    for (uint64_t key : keys) *out++ = ~uint32_t(key);
    out = std::fill_n(out, count - keys.size(), -1);
  }
}

// Conjugate gradients from `rows` on (diag(spectrum + ridge) + (alpha - 1) Σ w v vᵀ) x = alpha Σ w v,
// over each row's pairs, with that diagonal as the preconditioner.
inline void solve_rows(const Csr& pairs, const float* table, int64_t width, const float* spectrum,
                       const float* ridges, float alpha, int64_t steps, float* rows) {
  const int64_t vecs = ceil_div(width, kLanes);
  std::vector<Vec> memory(5 * vecs);
  Vec *x = memory.data(), *diagonal = x + vecs, *residual = diagonal + vecs;
  Vec *direction = residual + vecs, *image = direction + vecs;
  auto part = [width](const float* from, int64_t i) {
    return load(from + i * kLanes, width - i * kLanes);
  };
  for (int64_t row = 0; row < pairs.rows; ++row, rows += width) {
    // The left side at `at`, less `target` times the sum of the pairs, goes to `image`.
    auto apply = [&](const Vec* at, float target) {
      for (int64_t i = 0; i < vecs; ++i) image[i] = diagonal[i] * at[i];
      for (int32_t entry = pairs.starts[row]; entry < pairs.starts[row + 1]; ++entry) {
        const float* v = table + pairs.columns[entry] * width;
        Vec products{};
        for (int64_t i = 0; i < vecs; ++i) products += part(v, i) * at[i];
        const float weight = pairs.values[entry] * ((alpha - 1) * folded(products) - target);
        for (int64_t i = 0; i < vecs; ++i) image[i] += weight * part(v, i);
      }
    };
    auto over_vecs = [vecs](auto term) {
      Vec sum{};
      for (int64_t i = 0; i < vecs; ++i) sum += term(i);
      return folded(sum);
    };
    auto size = [&](int64_t i) { return residual[i] * residual[i] / diagonal[i]; };
    for (int64_t i = 0; i < vecs; ++i) {
      x[i] = part(rows, i), diagonal[i] = part(spectrum, i) + ridges[row];
    }
    apply(x, alpha);
    for (int64_t i = 0; i < vecs; ++i) residual[i] = -image[i], direction[i] = residual[i] / diagonal[i];
    float now = over_vecs(size);
    const float enough = std::max(1e-30f, 1e-11f * now);
    for (int64_t step = 0; step < steps && now > enough; ++step) {
      apply(direction, 0);
      const float length = now / over_vecs([&](int64_t i) { return direction[i] * image[i]; });
      for (int64_t i = 0; i < vecs; ++i) x[i] += length * direction[i], residual[i] -= length * image[i];
      const float before = std::exchange(now, over_vecs(size));
      for (int64_t i = 0; i < vecs; ++i) {
        direction[i] = residual[i] / diagonal[i] + now / before * direction[i];
      }
    }
    for (int64_t i = 0; i < vecs; ++i) store(rows + i * kLanes, x[i], width - i * kLanes);
  }
}

}  // namespace smgjax
