// The sampler's search for the r-th item that a user lacks.
#pragma once

#include "simd.h"

namespace smgjax {

// Binary searches run in step and without branches, so that each hides the others' waits.
constexpr int64_t kSearches = 32;

// `ranks` and `items` are choices × count. Each user has at least one gap, and they ascend.
inline void nth_missing(const int32_t* gaps, const int32_t* firsts, const int32_t* degrees,
                        const int32_t* ranks, int64_t choices, int64_t count, int32_t* items) {
  for (int64_t first = 0; first < count; first += kSearches) {
    const int64_t users = std::min(count - first, kSearches);
    const int32_t longest = *std::max_element(degrees + first, degrees + first + users);
    for (int64_t place = first; place < choices * count; place += count) {
      const int32_t* rank = ranks + place;
      int32_t at[kSearches], span[kSearches];
      std::copy_n(firsts + first, users, at);
      std::copy_n(degrees + first, users, span);
      for (int32_t most = longest; most > 1; most -= most / 2) {
        for (int64_t i = 0; i < users; ++i) {
          const int32_t half = span[i] >> 1;
          at[i] += half & -int32_t(gaps[at[i] + half] <= rank[i]);
          span[i] -= half;
        }
      }
      for (int64_t i = 0; i < users; ++i) {
        items[place + i] = rank[i] + at[i] - firsts[first + i] + (gaps[at[i]] <= rank[i]);
      }
    }
  }
}

}  // namespace smgjax
