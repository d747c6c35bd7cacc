#include "explore/pipeline.hpp"

#include <algorithm>
#include <chrono>
#include <utility>

namespace feint {
namespace {

constexpr size_t kMaxChunkStates = 16384;
constexpr size_t kMaxTableChunkStates = 128;  // A stop loses the chunk, and a table fills slowly.
constexpr size_t kChunkBranches = size_t{1} << 16;
constexpr size_t kMinBlockStates = 16;
constexpr size_t kBlockBranches = 2048;    // so that a block stays in the processor's cache
constexpr size_t kWordsWorthATask = 4096;  // of keys to copy
// How long an idle thread spins. Beside a network that is short, as the network needs the core.
constexpr std::chrono::microseconds kPatienceAlone{2000};
constexpr std::chrono::microseconds kPatienceBesideNetwork{50};

OptionFormat validated(const Dynamics& dynamics, const Request& request, OptionFormat format) {
  request.validate(dynamics, format);
  return format;
}

size_t branches_a_state(const Chunk& chunk) {
  size_t branches = 0;
  for (const Chunk::Block& block : chunk.blocks) branches += block.unmerged_branches;
  return (branches + chunk.size - 1) / chunk.size;
}

}  // namespace

Pipeline::Pipeline(const Dynamics& dynamics, const Request& request, Controller* controller,
                   Monitor& monitor)
    : dynamics_(dynamics),
      request_(request),
      format_(validated(dynamics, request, controller ? controller->format() : OptionFormat{})),
      controller_(controller),
      monitor_(monitor),
      expanders_(request.threads),
      branches_a_state_(std::max<size_t>(64, format_.most_options)),
      pool_(request.threads, controller ? kPatienceBesideNetwork : kPatienceAlone) {}

void Pipeline::drain(StateQueue& queue, bool as_frontier) {
  Controller* controller = as_frontier ? nullptr : controller_;
  Chunk* consulted = chunks_.data();
  Chunk* expanded = consulted + 1;
  Chunk* committed = consulted + 2;
  for (Chunk& chunk : chunks_) chunk.size = 0;
  next_ = queue.committed();
  while (true) {
    const size_t waiting = queue.waiting(next_);
    if (waiting == 0 && queue.committed() == next_) return;
    monitor_.set_states(queue.size());
    monitor_.poll();
    // A network is fastest on large batches. Without one, half the queue is kept back when nothing
    // else is under way, so that the next round has something to expand during the commit.
    const bool split = !controller && committed->size == 0 && waiting > 4 * kMinBlockStates;
    take(controller ? *consulted : *expanded, queue, split ? waiting / 2 : waiting, as_frontier);

    std::function<void()> own_work;
    if (consulted->size > 0) {
      own_work = [&] {
        inspect(*consulted);
        consult(*consulted, *controller, pool_, monitor_);
      };
    }
    const size_t commits = committed->size > 0 ? 1 : 0;
    const size_t blocks = expanded->size > 0 ? expanded->blocks.size() : 0;
    const ThreadPool::Task task = [&](size_t index, size_t thread) {
      if (index < commits) {
        queue.commit(*committed);
      } else {
        Chunk::Block& block = expanded->blocks[index - commits];
        expander(thread).expand(*expanded, block);
        queue.prepare(block);
      }
    };
    pool_.run(commits + blocks, task, own_work);
    if (commits > 0) branches_a_state_ = branches_a_state(*committed);
    committed->size = 0;
    committed = std::exchange(expanded, std::exchange(consulted, committed));
  }
}

void Pipeline::inspect(Chunk& chunk) {
  pool_.run(chunk.blocks.size(), [&](size_t index, size_t thread) {
    expander(thread).inspect(chunk, chunk.blocks[index]);
  });
}

ScaledSum Pipeline::scaled_sum() const {
  ScaledSum first;
  for (const auto& each : expanders_) {
    if (each) first = std::min(first, each->scaled_sum());
  }
  return first;
}

/// Moves up to `wanted` states from the queue into the chunk.
void Pipeline::take(Chunk& chunk, const StateQueue& queue, size_t wanted, bool as_frontier) {
  const size_t affordable = std::max<size_t>(1, kChunkBranches / branches_a_state_);
  const size_t largest = dynamics_.program.table ? kMaxTableChunkStates : kMaxChunkStates;
  chunk.size = std::min({wanted, largest, affordable});
  if (chunk.size == 0) return;
  chunk.within_horizon = std::clamp(queue.horizon_start(), next_, next_ + chunk.size) - next_;
  chunk.is_frontier.assign(chunk.size, as_frontier ? 1 : 0);
  queue.leave_out(next_, {chunk.is_frontier.data(), chunk.size});
  const size_t words = chunk.size * dynamics_.packing.words();
  const uint64_t* keys = queue.key(next_);
  chunk.keys.resize(words);
  pool_.for_each_part(words, pool_.parts_for(words, kWordsWorthATask),
                      [&](size_t /*part*/, size_t begin, size_t end) {
                        std::copy(keys + begin, keys + end, &chunk.keys[begin]);
                      });
  next_ += chunk.size;
  const size_t for_cache = std::min(chunk.size, chunk.size * branches_a_state_ / kBlockBranches);
  chunk.divide(std::max(for_cache, pool_.parts_for(chunk.size, kMinBlockStates)));
}

/// Made by the thread that uses it, so that its scratch space shares no cache line.
Expander& Pipeline::expander(size_t thread) {
  if (!expanders_[thread]) {
    expanders_[thread] = std::make_unique<Expander>(dynamics_, request_, format_);
  }
  return *expanders_[thread];
}

}  // namespace feint
