// Reading a batch's rows from an embedding table, and Adam's step on the whole table.
#pragma once

#include <vector>

#include "threads.h"

namespace smgjax {

// The rows of a batch, and one vector for each: first the users', then the items'.
struct Batch {
  const int32_t* users;
  const int32_t* items;
  float* user_vectors;
  float* item_vectors;
  int64_t user_count, count, width;

  int32_t row(int64_t i) const { return i < user_count ? users[i] : items[i - user_count]; }
  float* vector(int64_t i) const {
    return i < user_count ? user_vectors + i * width : item_vectors + (i - user_count) * width;
  }
};

// The batch sorted by row: row r has the vectors from starts[r] up to starts[r + 1].
struct Visits {
  static constexpr int kLookAhead = 8;
  std::vector<int32_t> starts;
  std::vector<float*> vectors;

  Visits(const Batch& batch, int64_t rows)
      : starts(rows + 2), vectors(batch.count + kLookAhead, batch.user_vectors) {
    for (int64_t i = 0; i < batch.count; ++i) ++starts[batch.row(i) + 2];
    for (int64_t row = 0; row < rows; ++row) starts[row + 2] += starts[row + 1];
    for (int64_t i = 0; i < batch.count; ++i) vectors[starts[batch.row(i) + 1]++] = batch.vector(i);
  }
  int32_t count(int64_t row) const { return starts[row + 1] - starts[row]; }
};

struct Adam {
  static constexpr double kFirst = 0.9, kSecond = 0.999, kEpsilon = 1e-8;
  float *table, *mean, *square;
  const int32_t* visits;  // How often each row is in the batch.
  float decay;            // Each visit adds this multiple of the row to its gradient.
  float stride, epsilon;

  // Both bias corrections are folded into the stride and epsilon.
  Adam(float* table, float* mean, float* square, const int32_t* visits, float rate, float decay,
       int32_t step)
      : table(table), mean(mean), square(square), visits(visits), decay(decay) {
    double correction = std::sqrt(1 - std::pow(kSecond, step + 1));
    stride = rate * correction / (1 - std::pow(kFirst, step + 1));
    epsilon = kEpsilon * correction;
  }

  SMGJAX_INLINE void update(int64_t at, int64_t count, Vec gradient, float visits) const {
    Vec value = load(table + at, count);
    gradient += decay * visits * value;
    Vec m = float(kFirst) * load(mean + at, count) + float(1 - kFirst) * gradient;
    Vec v = float(kSecond) * load(square + at, count) + float(1 - kSecond) * gradient * gradient;
    store(mean + at, m, count);
    store(square + at, v, count);
    store(table + at, value - stride * m / (square_root(v) + epsilon), count);
  }
};

// Some neighbouring columns of one row, to be held in registers.
template <int kWide>
struct Strip {
  Vec part[kWide];

  SMGJAX_INLINE static Strip read(const float* from, int64_t count) {
    Strip strip;
    for (int i = 0; i < kWide; ++i) strip.part[i] = load(from + i * kLanes, count - i * kLanes);
    return strip;
  }
  SMGJAX_INLINE void write(float* to, int64_t count) const {
    for (int i = 0; i < kWide; ++i) store(to + i * kLanes, part[i], count - i * kLanes);
  }
  SMGJAX_INLINE void operator+=(const Strip& other) {
    for (int i = 0; i < kWide; ++i) part[i] += other.part[i];
  }
  SMGJAX_INLINE Strip operator+(const Strip& other) const {
    Strip sum = *this;
    sum += other;
    return sum;
  }
  SMGJAX_INLINE Strip operator*(float factor) const {
    Strip product;
    for (int i = 0; i < kWide; ++i) product.part[i] = part[i] * factor;
    return product;
  }
};

// The sum of a row's vectors in the batch, from one column on.
template <int kWide>
SMGJAX_INLINE Strip<kWide> visit_sum(const Visits& visits, int64_t row, int64_t column,
                                     int64_t count) {
  Strip<kWide> sum{};
  for (int32_t i = visits.starts[row], end = visits.starts[row + 1]; i < end; ++i) {
    const float* later = visits.vectors[i + Visits::kLookAhead] + column;
    for (int line = 0; line < kWide * kLanes; line += 16) __builtin_prefetch(later + line);
    sum += Strip<kWide>::read(visits.vectors[i] + column, count);
  }
  return sum;
}

template <int kWide>
SMGJAX_INLINE void descend_strip(const Adam& adam, int64_t at, int64_t count,
                                 const Strip<kWide>& gradient, float visits) {
  for (int i = 0; i < kWide; ++i) {
    adam.update(at + i * kLanes, count - i * kLanes, gradient.part[i], visits);
  }
}

inline void gather_plain(const float* table, const Batch& batch) {
  for (int64_t i = 0, width = batch.width; i < batch.count; ++i) {
    const float* later = table + batch.row(std::min(i + 8, batch.count - 1)) * width;
    const float* from = table + batch.row(i) * width;
    float* to = batch.vector(i);
    for (int64_t column = 0; column < width; column += kLanes) {
      __builtin_prefetch(later + column);
      store(to + column, load(from + column, width - column), width - column);
    }
  }
}

// The batch holds a gradient for each of its rows. They are summed on the way into Adam.
template <int kWide, bool kWhole>
void descend_plain(const Crew& crew, const Adam& shared, int64_t rows, const Batch& batch) {
  constexpr int64_t kTask = 2048;
  Visits visits(batch, rows);
  crew.share(ceil_div(rows, kTask), [&](int64_t task) {
    const Adam adam = shared;
    const int64_t width = batch.width;
    for (int64_t row = task * kTask; row < std::min(rows, (task + 1) * kTask); ++row) {
      for (int64_t column = 0; column < width; column += kWide * kLanes) {
        int64_t count = kWhole ? kWide * kLanes : width - column;
        auto gradient = visit_sum<kWide>(visits, row, column, count);
        descend_strip(adam, row * width + column, count, gradient, adam.visits[row]);
      }
    }
  });
}

}  // namespace smgjax
