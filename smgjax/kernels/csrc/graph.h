// LightGCN's propagation, forwards to a batch's rows and backwards into Adam's step.
//
// With S the diagonal of degree^(-1/2), the mean of (SAS)^k E over k = 0..L is found by Horner's
// rule: z = S E, g(0) = z, g(k) = z + S^2 A g(k - 1), and the mean is g(L) / (S (L + 1)). So an
// edge costs an addition and needs no weight. The map is symmetric, and is its own gradient.
//
// Columns are independent, and are taken a strip at a time so that the rows stay in the cache.
// The graph is bipartite, so each side's result is a chain of sweeps over alternate sides, in
// which every sweep reads what the one before it has just written.
#pragma once

#include "table.h"

namespace smgjax {

struct Graph {
  const int32_t* starts;
  const int32_t* neighbours;
  const float* scale;
  int64_t users, rows, layers;

  int64_t begin(int side) const { return side ? users : 0; }
  int64_t end(int side) const { return side ? rows : users; }
};

template <int kWide>
SMGJAX_INLINE Strip<kWide> neighbour_sum(const Graph& graph, const Strip<kWide>* from,
                                         int64_t row) {
  constexpr int kSums = kWide < 4 ? 4 / kWide : 1;  // Enough to hide the latency of an addition.
  const int32_t* next = graph.neighbours + graph.starts[row];
  const int32_t* end = graph.neighbours + graph.starts[row + 1];
  Strip<kWide> sums[kSums] = {};
  for (; end - next >= 4; next += 4) {
    for (int i = 0; i < 4; ++i) sums[i % kSums] += from[next[i]];
  }
  for (; next < end; ++next) sums[0] += from[*next];
  for (int i = 1; i < kSums; ++i) sums[0] += sums[i];
  return sums[0];
}

template <int kWide>
class Chain {
 public:
  explicit Chain(const Graph& graph)
      : graph_(graph),
        z_(reinterpret_cast<Strip<kWide>*>(scratch(2 * kWide * graph.rows))),
        g_(z_ + graph.rows) {}

  void set(int64_t row, const Strip<kWide>& value) { z_[row] = value * graph_.scale[row]; }

  // Does all but the last sweep towards a side. Rows that `sparse` does not visit must be zero.
  void approach(int side, const Visits* sparse) {
    for (int64_t level = 1; level < graph_.layers; ++level) {
      int target = (side + graph_.layers - level) % 2;
      if (level == 1 && sparse && few_edges(*sparse, 1 - target)) {
        push(*sparse, target);
      } else {
        pull(level == 1 ? z_ : g_, target);
      }
    }
  }

  SMGJAX_INLINE Strip<kWide> mean(int64_t row) const {
    float scale = graph_.scale[row], share = 1.0f / (graph_.layers + 1);
    auto sum = neighbour_sum(graph_, graph_.layers == 1 ? z_ : g_, row);
    return z_[row] * (share / scale) + sum * (share * scale);
  }

 private:
  bool few_edges(const Visits& visits, int side) const {
    int64_t edges = 0;
    for (int64_t row = graph_.begin(side); row < graph_.end(side); ++row) {
      edges += (visits.count(row) > 0) * (graph_.starts[row + 1] - graph_.starts[row]);
    }
    return edges < 0.4 * graph_.starts[graph_.users];
  }

  void pull(const Strip<kWide>* from, int side) {
    const Graph graph = graph_;
    for (int64_t row = graph.begin(side); row < graph.end(side); ++row) {
      float scale = graph.scale[row];
      g_[row] = z_[row] + neighbour_sum(graph, from, row) * (scale * scale);
    }
  }

  void push(const Visits& visits, int side) {
    const Graph graph = graph_;
    std::fill(g_ + graph.begin(side), g_ + graph.end(side), Strip<kWide>{});
    for (int64_t row = graph.begin(1 - side); row < graph.end(1 - side); ++row) {
      if (!visits.count(row)) continue;
      const Strip<kWide> value = z_[row];
      for (int32_t edge = graph.starts[row], end = graph.starts[row + 1]; edge < end; ++edge) {
        g_[graph.neighbours[edge]] += value;
      }
    }
    for (int64_t row = graph.begin(side); row < graph.end(side); ++row) {
      g_[row] = z_[row] + g_[row] * (graph.scale[row] * graph.scale[row]);
    }
  }

  const Graph graph_;
  Strip<kWide>* const z_;
  Strip<kWide>* const g_;
};

template <int kWide, bool kWhole>
void gather_propagated(const Crew& crew, const Graph& graph, const float* table,
                       const Batch& batch) {
  Visits visits(batch, graph.rows);
  std::vector<int32_t> visited(graph.rows + 1);
  int64_t bounds[3] = {};
  for (int side : {0, 1}) {
    int64_t found = bounds[side];
    for (int64_t row = graph.begin(side); row < graph.end(side); ++row) {
      visited[found] = row;
      found += visits.count(row) > 0;
    }
    bounds[side + 1] = found;
  }
  crew.share(ceil_div(batch.width, kWide * kLanes), [&](int64_t task) {
    const int64_t width = batch.width, column = task * kWide * kLanes;
    const int64_t count = kWhole ? kWide * kLanes : width - column;
    Chain<kWide> chain(graph);
    for (int64_t row = 0; row < graph.rows; ++row) {
      chain.set(row, Strip<kWide>::read(table + row * width + column, count));
    }
    for (int side : {0, 1}) {
      chain.approach(side, nullptr);
      for (int64_t place = bounds[side]; place < bounds[side + 1]; ++place) {
        int32_t row = visited[place];
        auto mean = chain.mean(row);
        for (int32_t i = visits.starts[row], end = visits.starts[row + 1]; i < end; ++i) {
          mean.write(visits.vectors[i] + column, count);
        }
      }
    }
  });
}

template <int kWide, bool kWhole>
void descend_propagated(const Crew& crew, const Graph& graph, const Adam& shared,
                        const Batch& batch) {
  Visits visits(batch, graph.rows);
  crew.share(ceil_div(batch.width, kWide * kLanes), [&](int64_t task) {
    const Adam adam = shared;
    const int64_t width = batch.width, column = task * kWide * kLanes;
    const int64_t count = kWhole ? kWide * kLanes : width - column;
    Chain<kWide> chain(graph);
    for (int64_t row = 0; row < graph.rows; ++row) {
      chain.set(row, visit_sum<kWide>(visits, row, column, count));
    }
    for (int side : {0, 1}) {
      chain.approach(side, &visits);
      for (int64_t row = graph.begin(side); row < graph.end(side); ++row) {
        descend_strip(adam, row * width + column, count, chain.mean(row), adam.visits[row]);
      }
    }
  });
}

}  // namespace smgjax
