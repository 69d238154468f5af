// The primitive operators and their slopes, as `metrics/operators.py` defines them.
//
// Each lane is one pair of a user and an item. A scalar is one Vec, and a vector is one Vec for
// each dimension, so a reduction needs no shuffles and any number of dimensions will do.
#pragma once

#include "simd.h"

namespace smgjax {

enum class Op : int32_t { SMGJAX_OPERATORS, END };
enum Depends : int32_t { kNothing = 0, kUser = 1, kItem = 2, kPair = 3 };

// A row of `Program.gates`. For a learned number or a feature, `a` is its place in its array.
struct Gate {
  Op op;
  int32_t a, b, arity, depends, is_vector;

  int side() const { return depends & kPair; }
};

struct Formula {
  const Gate* gates;
  const float* constants;
  const float* offsets;
  const float* weights;
  int64_t length, width;

  int64_t size(int64_t gate) const { return gates[gate].is_vector ? width : 1; }

  // Fills a leaf that is the same for every pair.
  void fill(int64_t index, Vec* out) const {
    const Gate& gate = gates[index];
    if (gate.op == Op::NUMBER) *out = splat(constants[index]);
    if (gate.op == Op::LEARNED) *out = splat(constants[index] + offsets[gate.a]);
    for (int64_t k = 0; gate.is_vector && k < width; ++k) {
      out[k] = splat(gate.op == Op::ONES ? 1 : weights[k]);
    }
  }
};

constexpr float kTiny = SMGJAX_TINY;

SMGJAX_INLINE Vec quotient(Vec a, Vec b) { return magnitude(b) <= kTiny ? Vec{} : a / b; }
SMGJAX_INLINE Vec root(Vec x) { return x <= kTiny * kTiny ? Vec{} : square_root(x); }
SMGJAX_INLINE Vec log_size(Vec x) { return magnitude(x) <= kTiny ? Vec{} : logarithm(magnitude(x)); }

SMGJAX_INLINE Vec hyperbolic_tangent(Vec x) {
  Vec e = exponential(-2 * magnitude(x)), x2 = x * x;
  Vec series = x + x * x2 * (-1.0f / 3 + x2 * (2.0f / 15 + x2 * (-17.0f / 315)));
  return x2 < 0.04f ? series : sign(x) * (1 - e) / (1 + e);
}

// Calls `use` with the operator as a function of two Vecs, so that a loop around it is inlined.
template <class Use>
SMGJAX_INLINE void with_scalar_function(Op op, Use use) {
  switch (op) {
    case Op::PLUS: return use([](Vec a, Vec b) { return a + b; });
    case Op::MINUS: return use([](Vec a, Vec b) { return a - b; });
    case Op::TIMES: return use([](Vec a, Vec b) { return a * b; });
    case Op::DIVIDE: return use([](Vec a, Vec b) { return quotient(a, b); });
    case Op::NEGATE: return use([](Vec a, Vec) { return -a; });
    case Op::SQRT: return use([](Vec a, Vec) { return root(a); });
    case Op::TANH: return use([](Vec a, Vec) { return hyperbolic_tangent(a); });
    case Op::SYMLOG: return use([](Vec a, Vec) { return sign(a) * log_one_plus(magnitude(a)); });
    case Op::SOFTPLUS:
      return use([](Vec a, Vec) {
        return (a < 0 ? Vec{} : a) + log_one_plus(exponential(-magnitude(a)));
      });
    case Op::POWER:
      return use([](Vec a, Vec b) {
        return magnitude(a) <= kTiny ? Vec{} : exponential(b * logarithm(magnitude(a)));
      });
    default: return;
  }
}

// The slopes of a scalar operator with respect to its two arguments.
inline std::pair<Vec, Vec> slopes(Op op, Vec a, Vec b, Vec result) {
  switch (op) {
    case Op::PLUS: return {splat(1), splat(1)};
    case Op::MINUS: return {splat(1), splat(-1)};
    case Op::TIMES: return {b, a};
    case Op::DIVIDE: return {quotient(splat(1), b), -quotient(result, b)};
    case Op::POWER: return {quotient(b * result, a), result * log_size(a)};
    case Op::NEGATE: return {splat(-1), Vec{}};
    case Op::SQRT: return {result == 0 ? Vec{} : 0.5f / result, Vec{}};
    case Op::TANH: return {1 - result * result, Vec{}};
    case Op::SOFTPLUS: return {exponential(a - result), Vec{}};
    case Op::SYMLOG: return {1 / (1 + magnitude(a)), Vec{}};
    default: return {Vec{}, Vec{}};
  }
}

template <class Term>
SMGJAX_INLINE Vec sum_over(int64_t width, Term term) {
  Vec sums[8] = {};
  int64_t k = 0;
  for (; k + 8 <= width; k += 8) {
    for (int i = 0; i < 8; ++i) sums[i] += term(k + i);
  }
  for (; k < width; ++k) sums[0] += term(k);
  return ((sums[0] + sums[1]) + (sums[2] + sums[3])) + ((sums[4] + sums[5]) + (sums[6] + sums[7]));
}

template <class Term>
SMGJAX_INLINE void assign(Vec* __restrict out, int64_t width, Term term) {
#pragma GCC unroll 4
  for (int64_t k = 0; k < width; ++k) out[k] = term(k);
}

// Applies an operator that is not a leaf. With one argument, `b` is `a` again.
inline void apply(Op op, const Vec* a, const Vec* b, Vec* out, int64_t width) {
  switch (op) {
    case Op::ADD: return assign(out, width, [=](int64_t k) { return a[k] + b[k]; });
    case Op::SUB: return assign(out, width, [=](int64_t k) { return a[k] - b[k]; });
    case Op::HADAMARD: return assign(out, width, [=](int64_t k) { return a[k] * b[k]; });
    case Op::SCALE: return assign(out, width, [a, c = *b](int64_t k) { return a[k] * c; });
    case Op::NEG: return assign(out, width, [=](int64_t k) { return -a[k]; });
    case Op::DOT:
      *out = sum_over(width, [=](int64_t k) { return a[k] * b[k]; });
      return;
    case Op::L1_NORM:
      *out = sum_over(width, [=](int64_t k) { return magnitude(a[k]); });
      return;
    case Op::L1_DISTANCE:
      *out = sum_over(width, [=](int64_t k) { return magnitude(a[k] - b[k]); });
      return;
    default: with_scalar_function(op, [=](auto function) { *out = function(*a, *b); });
  }
}

}  // namespace smgjax
