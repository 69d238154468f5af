// A formula's scores for a batch, and their gradient. Each user is paired with several items.
#pragma once

#include <vector>

#include "gates.h"
#include "rows.h"
#include "threads.h"

namespace smgjax {

struct Pairs {
  Vectors users;          // count
  Vectors items;          // choices × count
  const float* features;  // feature_count for each of the items' vectors
  int64_t count, choices, feature_count;
};

// Runs a formula on kLanes pairs at once. What does not depend on the item is done once a user.
class Evaluator {
 public:
  Evaluator(const Formula& formula, const Pairs& pairs)
      : formula_(formula), pairs_(pairs), nodes_(formula.length) {
    int64_t size = 0;
    for (int64_t i = 0; i < formula.length; ++i) size += 2 * formula.size(i);
    Vec* next = scratch(size);
    for (int64_t i = 0; i < formula.length; ++i) {
      const Gate& gate = formula.gates[i];
      nodes_[i] = {next, next + formula.size(i), false};
      next += 2 * formula.size(i);
      if (!gate.arity && !gate.side()) {
        formula.fill(i, nodes_[i].value);
      } else {
        stages_[bool(gate.depends & kItem)].push_back(i);
      }
    }
  }

  // Computes the user's gates or, given which of the user's items, the others.
  void forward(int64_t first, int64_t choice = -1) {
    const int64_t width = formula_.width, left = pairs_.count - first;
    const int64_t pair = choice * pairs_.count + first;
    for (int32_t i : stages_[choice >= 0]) {
      const Gate& gate = formula_.gates[i];
      Vec* out = nodes_[i].value;
      auto read = [=](auto rows) { rows_to_lanes(rows, left, out); };
      if (gate.arity) {
        apply(gate.op, nodes_[gate.a].value, nodes_[gate.b].value, out, width);
      } else if (gate.op == Op::U) {
        pairs_.users.from(first, left, width, read);
      } else if (gate.op == Op::V) {
        pairs_.items.from(pair, left, width, read);
      } else {
        for (int64_t lane = 0; lane < kLanes; ++lane) {
          int64_t item = pairs_.items.number(pair + std::min(lane, left - 1));
          const bool given = gate.a < pairs_.feature_count;
          (*out)[lane] = given ? pairs_.features[item * pairs_.feature_count + gate.a] : 0;
        }
      }
    }
  }

  Vec score() const { return *nodes_.back().value; }

  void seed(Vec slope) {
    credit(formula_.length - 1, 1, [=](int64_t) { return slope; });
  }

  // Passes a stage's gradients down to its leaf, `u` or `v`, and writes that leaf's rows.
  void backward(bool of_item, int64_t place, int64_t left, const Vectors& out) {
    const int64_t width = formula_.width;
    bool written = false;
    for (auto i = stages_[of_item].rbegin(); i != stages_[of_item].rend(); ++i) {
      Node& node = nodes_[*i];
      const Gate& gate = formula_.gates[*i];
      if (!std::exchange(node.credited, false)) continue;
      if (gate.arity) {
        pass_down(gate, node);
      } else if (gate.is_vector) {
        out.from(place, left, width, [&](auto rows) { lanes_to_rows(node.slope, left, rows); });
        written = true;
      }
    }
    if (written || out.numbers) return;
    std::fill_n(out.data + place * width, std::min<int64_t>(left, kLanes) * width, 0.0f);
  }

  // Adds the gradient of what the formula learns, over every pair so far.
  void add_learned(float* offsets, float* weights) const {
    for (int64_t i = 0; i < formula_.length; ++i) {
      const Gate& gate = formula_.gates[i];
      if (!nodes_[i].credited) continue;
      if (gate.op == Op::LEARNED) offsets[gate.a] += total(*nodes_[i].slope);
      for (int64_t k = 0; gate.op == Op::WEIGHTS && k < formula_.width; ++k) {
        weights[k] += total(nodes_[i].slope[k]);
      }
    }
  }

 private:
  struct Node {
    Vec *value, *slope;
    bool credited;  // Whether `slope` holds anything yet.
  };

  template <class Term>
  SMGJAX_INLINE void credit(int32_t index, int64_t width, Term term) {
    if (formula_.gates[index].depends == kNothing) return;
    Vec* __restrict slope = nodes_[index].slope;
    if (std::exchange(nodes_[index].credited, true)) {
#pragma GCC unroll 4
      for (int64_t k = 0; k < width; ++k) slope[k] += term(k);
    } else {
      assign(slope, width, term);
    }
  }

  void pass_down(const Gate& gate, const Node& node) {
    const int64_t width = formula_.width;
    const Vec *a = nodes_[gate.a].value, *b = nodes_[gate.b].value, *g = node.slope;
    auto times = [&](int32_t index, const Vec* vector, Vec factor) {
      credit(index, width, [=](int64_t k) { return vector[k] * factor; });
    };
    switch (gate.op) {
      case Op::ADD:
      case Op::SUB:
        times(gate.a, g, splat(1));
        return times(gate.b, g, splat(gate.op == Op::ADD ? 1 : -1));
      case Op::NEG: return times(gate.a, g, splat(-1));
      case Op::HADAMARD:
        credit(gate.a, width, [=](int64_t k) { return g[k] * b[k]; });
        return credit(gate.b, width, [=](int64_t k) { return g[k] * a[k]; });
      case Op::SCALE:
        times(gate.a, g, *b);
        return credit(gate.b, 1, [=](int64_t) {
          return sum_over(width, [=](int64_t k) { return g[k] * a[k]; });
        });
      case Op::DOT:
        if (gate.a == gate.b) return times(gate.a, a, 2 * *g);
        times(gate.a, b, *g);
        return times(gate.b, a, *g);
      case Op::L1_NORM:
        return credit(gate.a, width, [a, c = *g](int64_t k) { return sign(a[k]) * c; });
      case Op::L1_DISTANCE:
        credit(gate.a, width, [a, b, c = *g](int64_t k) { return sign(a[k] - b[k]) * c; });
        return credit(gate.b, width, [a, b, c = *g](int64_t k) { return sign(b[k] - a[k]) * c; });
      default:
        const std::pair<Vec, Vec> slope = slopes(gate.op, *a, *b, *node.value);
        credit(gate.a, 1, [&](int64_t) { return slope.first * *g; });
        if (gate.arity == 2) credit(gate.b, 1, [&](int64_t) { return slope.second * *g; });
    }
  }

  const Formula formula_;
  const Pairs pairs_;
  std::vector<Node> nodes_;
  std::vector<int32_t> stages_[2];
};

constexpr int64_t kScoreTask = 512;

inline void score(const Crew& crew, const Formula& formula, const Pairs& pairs, float* scores) {
  crew.share(ceil_div(pairs.count, kScoreTask), [&](int64_t task) {
    Evaluator evaluator(formula, pairs);
    const int64_t end = std::min(pairs.count, (task + 1) * kScoreTask);
    for (int64_t first = task * kScoreTask; first < end; first += kLanes) {
      evaluator.forward(first);
      for (int64_t choice = 0; choice < pairs.choices; ++choice) {
        evaluator.forward(first, choice);
        store(scores + choice * pairs.count + first, evaluator.score(), end - first);
      }
    }
  });
}

struct Gradient {
  Vectors users, items;
  float *offsets, *weights;
  int64_t offset_count;
};

// Computes the forward pass again, which costs less than keeping it outside the cache.
// A table's gradient must start at zero. It is summed by one thread, so that its order is fixed.
inline void score_gradient(const Crew& crew, const Formula& formula, const Pairs& pairs,
                           const float* slopes, const Gradient& out) {
  const int64_t tasks = ceil_div(pairs.count, kScoreTask), width = formula.width;
  const int64_t learned = out.offset_count + width;
  std::vector<float> shares(tasks * learned);
  (out.items.numbers ? Crew{} : crew).share(tasks, [&](int64_t task) {
    Evaluator evaluator(formula, pairs);
    const int64_t end = std::min(pairs.count, (task + 1) * kScoreTask);
    for (int64_t first = task * kScoreTask; first < end; first += kLanes) {
      evaluator.forward(first);
      for (int64_t choice = 0; choice < pairs.choices; ++choice) {
        const int64_t pair = choice * pairs.count + first;
        evaluator.forward(first, choice);
        evaluator.seed(load(slopes + pair, end - first));
        evaluator.backward(true, pair, end - first, out.items);
      }
      evaluator.backward(false, first, end - first, out.users);
    }
    float* share = shares.data() + task * learned;
    evaluator.add_learned(share, share + out.offset_count);
  });
  for (int64_t i = 0; i < learned; ++i) {
    float sum = 0;
    for (int64_t task = 0; task < tasks; ++task) sum += shares[task * learned + i];
    (i < out.offset_count ? out.offsets[i] : out.weights[i - out.offset_count]) = sum;
  }
}

}  // namespace smgjax
