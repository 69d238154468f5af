// One formula of `blending/population.py`, a user at a time, so that each list stays in the cache.
#pragma once

#include <vector>

#include "simd.h"

namespace smgjax {

// Half of the users. Each array is users × places, and `listed` holds 0 or 1.
struct Half {
  std::vector<const float*> terms;
  const float *listed, *gains;
  int64_t users, places;

  int64_t vecs() const { return ceil_div(places, kLanes); }
  Vec part(const float* array, int64_t user, int64_t i) const {
    return load(array + user * places + i * kLanes, places - i * kLanes);
  }

  // Leaves the user's terms in `x` and the scores in `scores`, and gives the highest.
  float score(int64_t user, const float* weights, Vec* x, Vec* scores) const {
    Vec highest = splat(-1e30f);
    for (int64_t i = 0, n = vecs(); i < n; ++i) {
      Vec sum{};
      for (size_t t = 0; t < terms.size(); ++t) sum += weights[t] * (x[t * n + i] = part(terms[t], user, i));
      scores[i] = part(listed, user, i) > 0 ? sum : splat(-1e30f);
      highest = scores[i] > highest ? scores[i] : highest;
    }
    float most = highest[0];
    for (int lane = 1; lane < kLanes; ++lane) most = std::max(most, highest[lane]);
    return most;
  }
};

inline Half half_of(const float* const* arrays, int64_t terms, int64_t users, int64_t places) {
  return {{arrays + 2, arrays + 2 + terms}, arrays[0], arrays[1], users, places};
}

// The listwise softmax's loss, then its gradient, and then its Hessian.
// `arrays` are `listed`, `gains` and the terms.
inline void softmax_derivatives(const float* const* arrays, int64_t terms, int64_t users,
                                int64_t places, const float* weights, double* out) {
  const Half half = half_of(arrays, terms, users, places);
  const int64_t n = half.vecs();
  std::vector<Vec> memory((terms + 2) * n + terms * (terms + 1));
  Vec *x = memory.data(), *odds = x + terms * n, *gains = odds + n;
  Vec *slopes = gains + n, *squares = slopes + terms;
  double loss = 0;
  for (int64_t user = 0; user < users; ++user) {
    const float highest = half.score(user, weights, x, odds);
    Vec masses{}, totals{}, wanted{};
    for (int64_t i = 0; i < n; ++i) {
      masses += gains[i] = half.part(half.gains, user, i);
      wanted += gains[i] * (odds[i] - highest);
      totals += odds[i] = exponential(odds[i] - highest);
    }
    const float mass = folded(masses), total = folded(totals);
    if (!(mass > 0)) continue;
    loss += mass * std::log(total) - folded(wanted);
    for (int64_t t = 0; t < terms; ++t) {
      Vec* own = x + t * n;
      Vec sum{}, slope{};
      for (int64_t i = 0; i < n; ++i) sum += odds[i] * own[i];
      const float mean = folded(sum) / total;
      for (int64_t i = 0; i < n; ++i) slope += gains[i] * (own[i] -= mean);
      slopes[t] -= slope;
      for (int64_t other = 0; other <= t; ++other) {
        Vec products{};
        for (int64_t i = 0; i < n; ++i) products += odds[i] * own[i] * x[other * n + i];
        squares[t * terms + other] += mass / total * products;
      }
    }
  }
  *out++ = loss;
  for (int64_t t = 0; t < terms; ++t) *out++ = folded(slopes[t]);
  for (int64_t t = 0; t < terms * terms; ++t) {
    const int64_t row = t / terms, column = t % terms;
    *out++ = folded(squares[std::max(row, column) * terms + std::min(row, column)]);
  }
}

// The sums of NDCG and of its smooth form.
inline void judge_lists(const float* const* arrays, int64_t terms, int64_t users, int64_t places,
                        const float* weights, int64_t k, float softness, double* out) {
  const Half half = half_of(arrays, terms, users, places);
  const int64_t n = half.vecs();
  std::vector<Vec> memory((terms + 1) * n);
  Vec *x = memory.data(), *scores = x + terms * n, lanes;
  for (int lane = 0; lane < kLanes; ++lane) lanes[lane] = lane;
  out[0] = out[1] = 0;
  for (int64_t user = 0; user < users; ++user) {
    half.score(user, weights, x, scores);
    for (int64_t at = 0; at < n; ++at) {
      const Vec gains = half.part(half.gains, user, at);
      for (unsigned found = lanes_above(gains, Vec{}); found; found &= found - 1) {
        const int lane = __builtin_ctz(found);
        Vec ahead{}, partly{};
        for (int64_t i = 0; i < n; ++i) {
          const Vec lead = scores[i] - scores[at][lane], share = 0.5f + lead * (0.5f / softness);
          const Vec tie = lanes < float((at - i) * kLanes + lane) ? splat(1) : Vec{};
          ahead += lead > 0 ? splat(1) : lead == 0 ? tie : Vec{};
          partly += share < 0 ? Vec{} : share > 1 ? splat(1) : share;
        }
        const float rank = folded(ahead), soft = folded(partly) - 0.5f;
        const float inside = std::clamp(0.5f + (k - 0.5f - soft) / (0.5f * k), 0.0f, 1.0f);
        if (rank < k) out[0] += gains[lane] / std::log2(rank + 2);
        if (inside > 0) out[1] += gains[lane] * inside / std::log2(soft + 2);
      }
    }
  }
}

}  // namespace smgjax
