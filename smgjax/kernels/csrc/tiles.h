// A formula's scores for every pair of a block of users and a strip of items, a tile at a time.
//
// A gate of the user alone runs once for the block, and a gate of the item alone once for the
// strip. An inner product or L1 distance between the two is a small matrix product held in
// registers. Any other vector of the pair is built, for one user and kLanes items, just before
// the reduction that reads it.
#pragma once

#include <vector>

#include "gates.h"
#include "rows.h"
#include "threads.h"

namespace smgjax {

constexpr int kTileUsers = 4, kTileColumns = 8, kStripItems = kTileColumns * kLanes;
constexpr int kTile = kTileUsers * kTileColumns;

// A value for each pair, from a tile's first user and item on. Without `values`, all are zero.
struct PairLeaf {
  const float* values;
  int64_t stride, users, items;
};

class Tiles {
 public:
  Tiles(const Formula& formula, const float* users, int64_t count)
      : formula_(formula), values_(formula.length), spread_(formula.length), cones_(formula.length) {
    const int64_t groups = ceil_div(count, kLanes), width = formula.width;
    int64_t size = kTile;
    for (int64_t i = 0; i < formula.length; ++i) size += room(i, groups) + spread_room(i);
    Vec* next = (result_ = scratch(size)) + kTile;
    for (int32_t i = 0; i < formula.length; ++i) {
      const Gate& gate = formula.gates[i];
      values_[i] = next;
      spread_[i] = next += room(i, groups);
      next += spread_room(i);
      if (gate.side() == kPair && !gate.is_vector) plan(i);
      if (gate.side() == kNothing && !gate.arity) formula.fill(i, values_[i]);
      if (gate.side() == kNothing && gate.arity) run(i, 0);
      for (int64_t group = 0; gate.side() == kUser && group < groups; ++group) {
        const int64_t first = group * kLanes;
        if (gate.arity) run(i, group);
        else rows_to_lanes(run_of(users, first, width), count - first, at(i, group));
      }
    }
  }

  // Moves to the next strip. Lanes past the `left` items that remain repeat the last one.
  void set_items(const float* items, const float* features, int64_t feature_count, int64_t left) {
    const int64_t width = formula_.width;
    for (int column = 0; column < kTileColumns; ++column) {
      const int64_t first = std::min<int64_t>(column * kLanes, left - 1);
      for (int32_t i = 0; i < formula_.length; ++i) {
        const Gate& gate = formula_.gates[i];
        if (gate.side() != kItem) continue;
        if (gate.arity) {
          run(i, column);
        } else if (gate.op == Op::V) {
          rows_to_lanes(run_of(items, first, width), left - first, at(i, column));
        } else {
          for (int64_t lane = 0; lane < kLanes; ++lane) {
            int64_t item = std::min(first + lane, left - 1);
            (*at(i, column))[lane] = features[item * feature_count + gate.a];
          }
        }
      }
    }
  }

  // kTileUsers × kTileColumns Vecs of scores, for the users from `first` on.
  const Vec* scores(int64_t first, const PairLeaf& leaf) {
    for (int32_t i : pair_scalars_) {
      const Gate& gate = formula_.gates[i];
      if (!gate.arity) read(leaf, values_[i]);
      else if (!formula_.gates[gate.a].is_vector) combine(gate, first, values_[i]);
      else if (!is_product(gate)) reduce(i, first);
      else if (gate.op == Op::DOT) multiply<false>(gate, first, values_[i]);
      else multiply<true>(gate, first, values_[i]);
    }
    const int32_t last = formula_.length - 1;
    if (formula_.gates[last].side() == kPair) return values_[last];
    const Operand only = operand(last, first);
    for (int i = 0; i < kTile; ++i) result_[i] = *only.at(i / kTileColumns, i % kTileColumns);
    return result_;
  }

 private:
  struct Operand {
    const Vec* base;
    int64_t per_user, per_column;
    const Vec* at(int user, int column) const { return base + user * per_user + column * per_column; }
  };

  int64_t room(int64_t i, int64_t groups) const {
    switch (formula_.gates[i].side()) {
      case kUser: return groups * formula_.size(i);
      case kItem: return kTileColumns * formula_.size(i);
      case kPair: return formula_.gates[i].is_vector ? formula_.width : kTile;
      default: return formula_.size(i);
    }
  }

  // Room for a tile's users' values, each copied into every lane.
  int64_t spread_room(int64_t i) const {
    return formula_.gates[i].side() == kUser ? kTileUsers * formula_.size(i) : 0;
  }

  Vec* at(int32_t i, int64_t group) const {
    return values_[i] + (formula_.gates[i].side() ? group * formula_.size(i) : 0);
  }

  void run(int32_t i, int64_t group) {
    const Gate& gate = formula_.gates[i];
    apply(gate.op, at(gate.a, group), at(gate.b, group), at(i, group), formula_.width);
  }

  bool is_product(const Gate& gate) const {
    return formula_.gates[gate.a].side() * formula_.gates[gate.b].side() == kUser * kItem;
  }

  // Lists a scalar of the pair, with the vectors of the pair that it reads.
  void plan(int32_t index) {
    pair_scalars_.push_back(index);
    if (!formula_.gates[index].arity) return;
    std::vector<char> needed(index + 1);
    needed[index] = true;
    for (int32_t i = index; i >= 0; --i) {
      const Gate& gate = formula_.gates[i];
      if (!needed[i] || gate.side() != kPair || (i < index && !gate.is_vector)) continue;
      needed[gate.a] = needed[gate.b] = true;
      cones_[index].insert(cones_[index].begin(), i);
    }
  }

  Operand operand(int32_t i, int64_t first) {
    const Gate& gate = formula_.gates[i];
    const int64_t size = formula_.size(i);
    if (gate.side() == kItem) return {values_[i], 0, size};
    if (gate.side() == kPair && !gate.is_vector) return {values_[i], kTileColumns, 1};
    if (gate.side() != kUser) return {values_[i], 0, 0};
    const float* from = reinterpret_cast<const float*>(at(i, first / kLanes)) + first % kLanes;
    for (int user = 0; user < kTileUsers; ++user) {
      assign(spread_[i] + user * size, size, [=](int64_t k) { return splat(from[k * kLanes + user]); });
    }
    return {spread_[i], size, 0};
  }

  static void read(const PairLeaf& leaf, Vec* out) {
    for (int place = 0; place < kTile; ++place) {
      const int64_t user = place / kTileColumns, item = place % kTileColumns * kLanes;
      const bool inside = leaf.values && user < leaf.users && item < leaf.items;
      out[place] = inside ? load(leaf.values + user * leaf.stride + item, leaf.items - item) : Vec{};
    }
  }

  void combine(const Gate& gate, int64_t first, Vec* out) {
    const Operand a = operand(gate.a, first), b = operand(gate.b, first);
    with_scalar_function(gate.op, [=](auto function) {
      for (int user = 0; user < kTileUsers; ++user) {
        assign(out + user * kTileColumns, kTileColumns,
               [=](int column) { return function(*a.at(user, column), *b.at(user, column)); });
      }
    });
  }

  void reduce(int32_t index, int64_t first) {
    const std::vector<int32_t>& cone = cones_[index];
    operands_.clear();
    for (int32_t i : cone) {
      operands_.push_back(operand(formula_.gates[i].a, first));
      operands_.push_back(operand(formula_.gates[i].b, first));
    }
    for (int place = 0; place < kTile; ++place) {
      const int user = place / kTileColumns, column = place % kTileColumns;
      for (size_t step = 0; step < cone.size(); ++step) {
        const int32_t i = cone[step];
        apply(formula_.gates[i].op, operands_[2 * step].at(user, column),
              operands_[2 * step + 1].at(user, column), values_[i] + (i == index ? place : 0),
              formula_.width);
      }
    }
  }

  template <bool kDistance>
  void multiply(const Gate& gate, int64_t first, Vec* out) {
    constexpr int kHeld = kLanes == 16 ? 4 : 2;  // Columns whose sums fit in the registers.
    const bool user_first = formula_.gates[gate.a].side() == kUser;
    const Vec* group = at(user_first ? gate.a : gate.b, first / kLanes);
    const float* users = reinterpret_cast<const float*>(group) + first % kLanes;
    const int64_t width = formula_.width;
    for (int column = 0; column < kTileColumns; column += kHeld) {
      const Vec* items = at(user_first ? gate.b : gate.a, column);
      Vec sums[kTileUsers * kHeld] = {};
      for (int64_t k = 0; k < width; ++k) {
#pragma GCC unroll 16
        for (int i = 0; i < kTileUsers * kHeld; ++i) {
          const Vec u = splat(users[k * kLanes + i / kHeld]), v = items[i % kHeld * width + k];
          sums[i] += kDistance ? magnitude(u - v) : u * v;
        }
      }
#pragma GCC unroll 16
      for (int i = 0; i < kTileUsers * kHeld; ++i) {
        out[i / kHeld * kTileColumns + column + i % kHeld] = sums[i];
      }
    }
  }

  const Formula formula_;
  std::vector<Vec*> values_, spread_;
  std::vector<std::vector<int32_t>> cones_;
  std::vector<int32_t> pair_scalars_;
  std::vector<Operand> operands_;
  Vec* result_;
};

}  // namespace smgjax
