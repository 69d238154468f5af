// One vector type, as wide as the processor that the library is compiled for, and its arithmetic.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <utility>

#if defined(__SSE2__)
#include <immintrin.h>
#endif

#ifndef SMGJAX_LANES
#if defined(__AVX512F__)
#define SMGJAX_LANES 16
#elif defined(__AVX__)
#define SMGJAX_LANES 8
#else
#define SMGJAX_LANES 4
#endif
#endif

#define SMGJAX_INLINE inline __attribute__((always_inline))

namespace smgjax {

constexpr int kLanes = SMGJAX_LANES;
typedef float Vec __attribute__((vector_size(4 * kLanes)));
typedef int32_t Ints __attribute__((vector_size(4 * kLanes)));

SMGJAX_INLINE int64_t ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }
SMGJAX_INLINE Vec splat(float x) { return x - Vec{}; }
SMGJAX_INLINE Vec magnitude(Vec x) { return (Vec)((Ints)x & 0x7fffffff); }
SMGJAX_INLINE Vec sign(Vec x) { return x > 0 ? splat(1) : x < 0 ? splat(-1) : x; }

// Reads the first `count` floats, however few, and fills the other lanes with zero.
SMGJAX_INLINE Vec load(const float* from, int64_t count) {
  Vec x;
  if (__builtin_expect(count >= kLanes, 1)) {
    std::memcpy(&x, from, sizeof x);
  } else {
    float lanes[kLanes] = {};
    if (count > 0) std::memcpy(lanes, from, 4 * count);
    std::memcpy(&x, lanes, sizeof x);
  }
  return x;
}

SMGJAX_INLINE void store(float* to, Vec x, int64_t count) {
  if (__builtin_expect(count >= kLanes, 1)) {
    std::memcpy(to, &x, sizeof x);
  } else if (count > 0) {
    float lanes[kLanes];
    std::memcpy(lanes, &x, sizeof x);
    std::memcpy(to, lanes, 4 * count);
  }
}

SMGJAX_INLINE float total(Vec x) {
  float sum = 0;
  for (int lane = 0; lane < kLanes; ++lane) sum += x[lane];
  return sum;
}

// `total` by halves, which is quicker and rounds otherwise.
SMGJAX_INLINE float folded(Vec x) {
  typedef float Four __attribute__((vector_size(16)));
  Four parts[kLanes / 4];
  std::memcpy(parts, &x, sizeof x);
  for (int half = kLanes / 8; half; half /= 2) {
    for (int i = 0; i < half; ++i) parts[i] += parts[i + half];
  }
  return (parts[0][0] + parts[0][2]) + (parts[0][1] + parts[0][3]);
}

SMGJAX_INLINE Vec square_root(Vec x) {
#if SMGJAX_LANES == 16 && defined(__AVX512F__)
  return _mm512_sqrt_ps(x);
#elif SMGJAX_LANES == 8 && defined(__AVX__)
  return _mm256_sqrt_ps(x);
#else
  for (int lane = 0; lane < kLanes; ++lane) x[lane] = std::sqrt(x[lane]);
  return x;
#endif
}

// One bit for each lane that is above the bar or is NaN.
SMGJAX_INLINE unsigned lanes_above(Vec x, Vec bar) {
#if SMGJAX_LANES == 16 && defined(__AVX512F__)
  return _mm512_cmp_ps_mask(x, bar, _CMP_NLE_UQ);
#elif SMGJAX_LANES == 8 && defined(__AVX__)
  return _mm256_movemask_ps(_mm256_cmp_ps(x, bar, _CMP_NLE_UQ));
#else
  unsigned bits = 0;
  for (int lane = 0; lane < kLanes; ++lane) bits |= unsigned(!(x[lane] <= bar[lane])) << lane;
  return bits;
#endif
}

// e^x = 2^n e^r, with |r| <= ln(2) / 2 and a Taylor series for e^r.
SMGJAX_INLINE Vec exponential(Vec x) {
  Vec clamped = x < -87.0f ? splat(-87) : x > 89.0f ? splat(89) : x;
  Vec scaled = clamped * 1.44269504f;
  Ints n = __builtin_convertvector(scaled + (scaled < 0 ? splat(-0.5f) : splat(0.5f)), Ints);
  Vec whole = __builtin_convertvector(n, Vec);
  Vec r = clamped - whole * 0.693359375f + whole * 2.12194440e-4f;
  Vec series = splat(1.0f / 5040);
  for (float term : {1.0f / 720, 1.0f / 120, 1.0f / 24, 1.0f / 6, 0.5f, 1.0f, 1.0f}) {
    series = series * r + term;
  }
  Ints half = n >> 1;  // 2^128 is not a float, but two halves of it are.
  Vec result = series * (Vec)((half + 127) << 23) * (Vec)((n - half + 127) << 23);
  return x < -87.0f ? Vec{} : result;
}

// ln(2^n m) = n ln(2) + 2 atanh((m - 1) / (m + 1)), for positive x.
SMGJAX_INLINE Vec logarithm(Vec x) {
  Ints n = ((Ints)x - 0x3f3504f3) >> 23;  // Leaves m between sqrt(1/2) and sqrt(2).
  Vec m = (Vec)((Ints)x - n * (1 << 23));
  Vec s = (m - 1) / (m + 1), s2 = s * s;
  Vec series = 2 + s2 * (2.0f / 3 + s2 * (2.0f / 5 + s2 * (2.0f / 7 + s2 * (2.0f / 9))));
  return x < INFINITY ? __builtin_convertvector(n, Vec) * 0.693147181f + s * series : x;
}

// ln(1 + x) for x >= 0, with the digits that 1 + x rounds away put back.
SMGJAX_INLINE Vec log_one_plus(Vec x) {
  Vec sum = 1 + x;
  return logarithm(sum) + (x < 1 ? (x - (sum - 1)) / sum : Vec{});
}

}  // namespace smgjax
