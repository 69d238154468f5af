// The kernels as XLA custom calls. `kernels/calls.py` names the arguments and checks their shapes.
#include "draw.h"
#include "graph.h"
#include "listwise.h"
#include "score.h"
#include "sparse.h"
#include "top.h"
#include "xla/ffi/api/ffi.h"

namespace ffi = xla::ffi;

namespace smgjax {
namespace {

std::atomic<int> spare_threads{0};

// Narrower strips read the edges more often, and wider ones fall out of the cache.
constexpr int64_t kGraphStrip = 32;

struct Call {
  ffi::RemainingArgs arguments;
  ffi::RemainingRets results;
  Crew crew;

  ffi::AnyBuffer argument(int i) const { return *arguments.get<ffi::AnyBuffer>(i); }
  ffi::AnyBuffer result(int i) const { return **results.get<ffi::AnyBuffer>(i); }
  float* floats(int i) const { return static_cast<float*>(argument(i).untyped_data()); }
  int32_t* ints(int i) const { return static_cast<int32_t*>(argument(i).untyped_data()); }
  int64_t size(int i) const { return argument(i).element_count(); }
  int64_t extent(int i, int axis) const { return argument(i).dimensions()[axis]; }
  // Argument i, as numbers of rows in another argument.
  const int32_t* rows(int i, int table) const {
    const int32_t* numbers = ints(i);
    const uint32_t bound = extent(table, 0);
    uint32_t outside = 0;
    for (int64_t place = 0, end = size(i); place < end; ++place) {
      outside |= uint32_t(numbers[place]) >= bound;
    }
    if (outside) throw std::out_of_range("A row is outside the table.");
    return numbers;
  }
  template <class T = float>
  T* out(int i) const { return static_cast<T*>(result(i).untyped_data()); }
};

// Calls `run` with the Vecs in a strip, and with whether every strip is whole, as constants.
template <class Run>
void with_strip(int64_t columns, int64_t width, Run run) {
  auto fits = [&](int wide) { return columns >= wide * kLanes && width % (wide * kLanes) == 0; };
  if (fits(4)) return run(std::integral_constant<int, 4>(), std::true_type());
  if (fits(2)) return run(std::integral_constant<int, 2>(), std::true_type());
  if (fits(1)) return run(std::integral_constant<int, 1>(), std::true_type());
  run(std::integral_constant<int, 1>(), std::false_type());
}

// Arguments 0 to 3: starts, neighbours, scale, and (users, layers).
Graph graph_of(const Call& call) {
  return {call.ints(0), call.ints(1), call.floats(2), call.ints(3)[0], call.size(2), call.ints(3)[1]};
}

// Arguments 4 to 6: the users' rows, the items' rows, the table.
Batch batch_of(const Call& call, float* user_vectors, float* item_vectors) {
  return {call.rows(4, 6), call.rows(5, 6), user_vectors, item_vectors,
          call.size(4), call.size(4) + call.size(5), call.extent(6, 1)};
}

void gather(const Call& call) {
  const Graph graph = graph_of(call);
  const Batch batch = batch_of(call, call.out(0), call.out(1));
  if (!graph.layers) return gather_plain(call.floats(6), batch);
  with_strip(kGraphStrip, batch.width, [&](auto wide, auto whole) {
    gather_propagated<wide(), whole()>(call.crew, graph, call.floats(6), batch);
  });
}

// The table and its two moments, arguments 6 to 8, are the results too.
void descend(const Call& call) {
  const Graph graph = graph_of(call);
  const Batch batch = batch_of(call, call.floats(9), call.floats(10));
  std::vector<int32_t> visits(graph.rows);
  for (int argument : {14, 15}) {
    const int32_t* rows = call.rows(argument, 6);
    for (int64_t i = call.size(argument); i--;) ++visits[rows[i]];
  }
  const Adam adam(call.out(0), call.out(1), call.out(2), visits.data(), *call.floats(11),
                  *call.floats(12), *call.ints(13));
  with_strip(graph.layers ? kGraphStrip : batch.width, batch.width, [&](auto wide, auto whole) {
    if (graph.layers) descend_propagated<wide(), whole()>(call.crew, graph, adam, batch);
    else descend_plain<wide(), whole()>(call.crew, adam, graph.rows, batch);
  });
}

// Arguments 0 to 3: gates, constants, offsets, weights.
Formula formula_of(const Call& call) {
  const Gate* gates = reinterpret_cast<const Gate*>(call.ints(0));
  int64_t length = 0;
  while (length < call.extent(0, 0) && gates[length].op != Op::END) ++length;
  return {gates, call.floats(1), call.floats(2), call.floats(3), length, call.size(3)};
}

// Arguments 4 to 8: users, items, features and, if those are tables, the batch's rows in them.
Pairs pairs_of(const Call& call) {
  if (!call.size(7)) {
    return {{call.floats(4)}, {call.floats(5)}, call.floats(6),
            call.extent(5, 1), call.extent(5, 0), call.extent(6, 2)};
  }
  return {{call.floats(4), call.rows(7, 4)}, {call.floats(5), call.rows(8, 5)}, call.floats(6),
          call.extent(8, 1), call.extent(8, 0), call.extent(6, 1)};
}

void score_pairs(const Call& call) {
  score(call.crew, formula_of(call), pairs_of(call), call.out(0));
}

void score_pairs_gradient(const Call& call) {
  const Pairs pairs = pairs_of(call);
  const Gradient gradient{{call.out(2), pairs.users.numbers}, {call.out(3), pairs.items.numbers},
                          call.out(0), call.out(1), call.size(2)};
  if (pairs.users.numbers) {
    std::fill_n(call.out(2), call.size(4), 0.0f);
    std::fill_n(call.out(3), call.size(5), 0.0f);
  }
  score_gradient(call.crew, formula_of(call), pairs, call.floats(9), gradient);
}

// Arguments: gaps, each user's first pair and degree, and the ranks.
void draw(const Call& call) {
  nth_missing(call.ints(0), call.ints(1), call.ints(2), call.ints(3), call.extent(3, 0),
              call.extent(3, 1), call.out<int32_t>(0));
}

void rank(const Call& call) {
  const int64_t users = call.extent(4, 0), count = std::clamp<int64_t>(*call.ints(9), 0, users);
  const Catalogue catalogue{call.floats(5), call.floats(6), call.extent(5, 0), call.extent(6, 1),
                            call.size(10) ? call.floats(10) : nullptr};
  const Top top{call.out<int32_t>(0), call.out(1), call.out<bool>(2), call.result(0).dimensions()[1]};
  top_k(call.crew, formula_of(call), call.floats(4), count, catalogue, {call.ints(7), call.ints(8)}, top);
  std::fill(top.items + count * top.k, top.items + users * top.k, -1);
  std::fill(top.scores + count * top.k, top.scores + users * top.k, -INFINITY);
  std::fill(top.finite + count, top.finite + users, true);
}

constexpr void (*kKernels[])(const Call&) = {gather, descend, score_pairs, score_pairs_gradient,
                                             rank,   draw};

ffi::Error dispatch(int64_t kernel, ffi::ThreadPool pool, ffi::RemainingArgs arguments,
                    ffi::RemainingRets results) {
  Crew crew{spare_threads, [&](std::function<void()> task) { pool.Schedule(std::move(task)); }};
  try {
    kKernels[kernel]({arguments, results, crew});
  } catch (const std::exception& error) {
    return ffi::Error::Internal(error.what());
  }
  return ffi::Error::Success();
}

}  // namespace
}  // namespace smgjax

XLA_FFI_DEFINE_HANDLER_SYMBOL(smgjax_kernel, smgjax::dispatch,
                              ffi::Ffi::Bind()
                                  .Attr<int64_t>("kernel")
                                  .Ctx<ffi::ThreadPool>()
                                  .RemainingArgs()
                                  .RemainingRets());

extern "C" int smgjax_lanes() { return smgjax::kLanes; }
extern "C" void smgjax_set_spare_threads(int count) { smgjax::spare_threads = count; }

// `kernels/sparse.py` calls these directly, since their shapes change from one call to the next.
// Each gives 1 if it ran out of memory.
#define SMGJAX_DIRECT(name, parameters, ...)  \
  extern "C" int smgjax_##name parameters {   \
    try {                                     \
      smgjax::name(__VA_ARGS__);              \
    } catch (const std::bad_alloc&) {         \
      return 1;                               \
    }                                         \
    return 0;                                 \
  }

using Matrix = const smgjax::Csr&;
SMGJAX_DIRECT(times_dense, (Matrix a, const float* dense, int64_t width, float* out),
              a, dense, width, out)
SMGJAX_DIRECT(times_sparse, (Matrix a, Matrix b, float* out), a, b, out)
SMGJAX_DIRECT(strongest,
              (Matrix a, Matrix b, int64_t diagonal, int64_t count, int32_t* columns, float* values),
              a, b, diagonal, count, columns, values)
SMGJAX_DIRECT(best_places,
              (const float* scores, Matrix hidden, const int32_t* places, int64_t count, int32_t* out),
              scores, hidden, places, count, out)
SMGJAX_DIRECT(solve_rows,
              (Matrix pairs, const float* table, int64_t width, const float* spectrum,
               const float* ridges, float alpha, int64_t steps, float* rows),
              pairs, table, width, spectrum, ridges, alpha, steps, rows)
SMGJAX_DIRECT(softmax_derivatives,
              (const float* const* arrays, int64_t terms, int64_t users, int64_t places,
               const float* weights, double* out),
              arrays, terms, users, places, weights, out)
SMGJAX_DIRECT(judge_lists,
              (const float* const* arrays, int64_t terms, int64_t users, int64_t places,
               const float* weights, int64_t k, float softness, double* out),
              arrays, terms, users, places, weights, k, softness, out)
