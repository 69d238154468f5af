// Each user's best unseen items under a formula. No matrix of scores is ever stored.
#pragma once

#include "tiles.h"

namespace smgjax {

struct Catalogue {
  const float* vectors;
  const float* features;
  int64_t count, feature_count;
  const float* lexical;  // users × count, or null
};

// User i has seen items[spans[2i]] up to items[spans[2i + 1]], in ascending order.
struct Seen {
  const int32_t* spans;
  const int32_t* items;
};

struct Top {
  int32_t* items;  // -1 where there is none
  float* scores;
  bool* finite;  // No unseen item's score was NaN or +inf.
  int64_t k;
};

// One user's best so far, given items in ascending order. Of two equal scores the earlier wins.
//
// Whatever passes the bar is appended, and the best k are picked out only when the room is full.
// That has far fewer unpredictable branches than a heap.
class Leaders {
 public:
  Leaders(uint64_t* room, int64_t k, const int32_t* seen, const int32_t* seen_end)
      : room_(room), k_(k), seen_(seen), seen_end_(seen_end) {}

  static int64_t room_for(int64_t k) { return 2 * k + kLanes; }

  SMGJAX_INLINE void offer(const Vec* scores, int64_t first, int64_t items) {
    const Vec bar = splat(bar_);
    unsigned any = 0;
    for (int column = 0; column < kTileColumns; ++column) any |= lanes_above(scores[column], bar);
    if (any) admit(scores, first, items);
  }

  void finish(int32_t* items, float* scores, bool* finite) {
    if (count_ > k_) prune();
    std::sort(room_, room_ + count_, std::greater<>());
    for (int64_t place = 0; place < k_; ++place) {
      items[place] = place < count_ ? ~uint32_t(room_[place]) : -1;
      scores[place] = place < count_ ? score_of(room_[place]) : -INFINITY;
    }
    *finite = finite_;
  }

 private:
  // A score and an item as one number that sorts by score, and then by the earlier item.
  static uint64_t entry(float score, uint32_t item) {
    uint32_t bits;
    score += 0.0f;  // Makes -0 into +0.
    std::memcpy(&bits, &score, 4);
    return uint64_t(bits >> 31 ? ~bits : bits | 0x80000000u) << 32 | uint32_t(~item);
  }

  static float score_of(uint64_t entry) {
    uint32_t bits = entry >> 63 ? (entry >> 32) & 0x7fffffffu : ~(entry >> 32);
    float score;
    std::memcpy(&score, &bits, 4);
    return score;
  }

  void admit(const Vec* scores, int64_t first, int64_t items) {
    unsigned open[kTileColumns];
    for (int column = 0; column < kTileColumns; ++column) {
      int64_t left = std::clamp<int64_t>(items - first - column * kLanes, 0, kLanes);
      open[column] = (1u << left) - 1;
    }
    for (; seen_ < seen_end_ && *seen_ < first + kStripItems; ++seen_) {
      int64_t place = *seen_ - first;
      if (place >= 0) open[place / kLanes] &= ~(1u << place % kLanes);
    }
    for (int column = 0; column < kTileColumns; ++column) {
      unsigned lanes = lanes_above(scores[column], splat(bar_)) & open[column];
      for (; lanes; lanes &= lanes - 1) {
        const int lane = __builtin_ctz(lanes);
        const float score = scores[column][lane];
        room_[count_] = entry(score, first + column * kLanes + lane);
        count_ += score < INFINITY;
        finite_ &= score < INFINITY;
      }
      if (count_ >= 2 * k_) prune();
    }
  }

  // Quickselect, with a partition that does not branch on the entries. They are all distinct.
  void prune() {
    for (int64_t low = 0, high = count_; high - low > 1;) {
      std::swap(room_[(low + high) / 2], room_[high - 1]);
      const uint64_t pivot = room_[high - 1];
      int64_t split = low;
      for (int64_t i = low; i < high - 1; ++i) {
        const uint64_t each = room_[i];
        room_[i] = room_[split];
        room_[split] = each;
        split += each > pivot;
      }
      std::swap(room_[split], room_[high - 1]);
      if (split == k_ - 1) break;
      if (split < k_ - 1) low = split + 1;
      else high = split;
    }
    count_ = k_;
    bar_ = score_of(room_[k_ - 1]);
  }

  uint64_t* room_;
  int64_t k_, count_ = 0;
  const int32_t *seen_, *seen_end_;
  float bar_ = -INFINITY;
  bool finite_ = true;
};

inline void top_k(const Crew& crew, const Formula& formula, const float* users, int64_t count,
                  const Catalogue& catalogue, const Seen& seen, const Top& top) {
  constexpr int64_t kTask = 512;
  const int64_t width = formula.width, room = Leaders::room_for(top.k);
  crew.share(ceil_div(count, kTask), [&](int64_t task) {
    const int64_t base = task * kTask, size = std::min(kTask, count - base);
    Tiles tiles(formula, users + base * width, size);
    std::vector<uint64_t> rooms(size * room);
    std::vector<Leaders> leaders;
    for (int64_t i = 0; i < size; ++i) {
      const int32_t* span = seen.spans + 2 * (base + i);
      leaders.emplace_back(&rooms[i * room], top.k, seen.items + span[0], seen.items + span[1]);
    }
    for (int64_t item = 0; item < catalogue.count; item += kStripItems) {
      tiles.set_items(catalogue.vectors + item * width,
                      catalogue.features + item * catalogue.feature_count, catalogue.feature_count,
                      catalogue.count - item);
      for (int64_t first = 0; first < size; first += kTileUsers) {
        const float* all = catalogue.lexical;
        const PairLeaf leaf{all ? all + (base + first) * catalogue.count + item : nullptr,
                            catalogue.count, size - first, catalogue.count - item};
        const Vec* scores = tiles.scores(first, leaf);
        for (int64_t i = 0; i < std::min<int64_t>(kTileUsers, size - first); ++i) {
          leaders[first + i].offer(scores + i * kTileColumns, item, catalogue.count);
        }
      }
    }
    for (int64_t i = 0; i < size; ++i) {
      const int64_t user = base + i;
      leaders[i].finish(top.items + user * top.k, top.scores + user * top.k, top.finite + user);
    }
  });
}

}  // namespace smgjax
