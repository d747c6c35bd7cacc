#include "support/thread_pool.hpp"

#include <chrono>
#include <condition_variable>
#include <mutex>
#include <string>
#include <system_error>

#include "support/errors.hpp"

namespace feint {
namespace {

/// Waits until `value` differs from `old`. Rounds follow each other within microseconds, and
/// waking a thread takes longer than that, so it spins first.
void await_change(const std::atomic<int>& value, int old, std::chrono::microseconds patience) {
  const auto end = std::chrono::steady_clock::now() + patience;
  while (value.load() == old && std::chrono::steady_clock::now() < end) {
  }
  value.wait(old);
}

}  // namespace

size_t useful_threads(int64_t allowed, int64_t shares) {
  const int64_t processors = std::thread::hardware_concurrency();
  return std::max<int64_t>(1, std::min({allowed, shares, processors}));
}

ThreadPool::ThreadPool(size_t threads, std::chrono::microseconds patience) : patience_(patience) {
  try {
    for (size_t thread = 1; thread < threads; ++thread) {
      workers_.emplace_back([this, thread] { serve(thread); });
    }
  } catch (const std::system_error&) {
    shut_down();
    throw LimitError("Can't start " + std::to_string(threads) + " threads. Lower --threads.");
  }
}

ThreadPool::~ThreadPool() { shut_down(); }

void ThreadPool::shut_down() {
  unclaimed_ = kShutDown;
  unclaimed_.notify_all();
  for (std::thread& worker : workers_) worker.join();
}

void ThreadPool::run(size_t count, const Task& task, const std::function<void()>& own_work) {
  task_ = &task;
  failures_.assign(count + 1, nullptr);
  unfinished_ = static_cast<int>(count);
  unclaimed_ = static_cast<int>(count);
  if (count > (own_work ? 0 : 1)) unclaimed_.notify_all();
  try {
    if (own_work) own_work();
  } catch (...) {
    failures_[count] = std::current_exception();
  }
  take_tasks(0);
  for (int left = unfinished_; left != 0; left = unfinished_)
    await_change(unfinished_, left, patience_);
  for (const std::exception_ptr& failure : failures_) {
    if (failure) std::rethrow_exception(failure);
  }
}

void ThreadPool::serve(size_t thread) {
  while (unclaimed_ != kShutDown) {
    take_tasks(thread);
    await_change(unclaimed_, 0, patience_);
  }
}

void ThreadPool::take_tasks(size_t thread) {
  for (int left = unclaimed_; left > 0; left = unclaimed_) {
    if (!unclaimed_.compare_exchange_weak(left, left - 1)) continue;
    const size_t index = failures_.size() - 1 - static_cast<size_t>(left);
    try {
      (*task_)(index, thread);
    } catch (...) {
      failures_[index] = std::current_exception();
    }
    if (--unfinished_ == 0) unfinished_.notify_all();
  }
}

void run_with_monitors(size_t count, size_t threads, Monitor& monitor,
                       const std::function<void(size_t, Monitor&)>& task) {
  std::mutex mutex;
  std::condition_variable has_ended;
  size_t unfinished = count;
  std::exception_ptr failure;
  std::atomic<bool> has_failed = false;
  const auto attempt = [&](const auto& work) {
    try {
      if (!has_failed) work();
    } catch (...) {
      if (!has_failed.exchange(true)) failure = std::current_exception();
    }
  };
  const auto run_task = [&](size_t index, size_t /*thread*/) {
    Monitor own([&](uint64_t /*states*/) { return has_failed.load(); });
    attempt([&] { task(index, own); });
    const std::scoped_lock lock(mutex);
    if (--unfinished == 0) has_ended.notify_one();
  };
  const auto is_over = [&] {
    std::unique_lock lock(mutex);
    return has_ended.wait_for(lock, std::chrono::milliseconds(10), [&] { return unfinished == 0; });
  };
  ThreadPool(std::min(count, threads) + 1).run(count, run_task, [&] {
    do {
      attempt([&] { monitor.poll(); });
    } while (!is_over());
  });
  if (failure) std::rethrow_exception(failure);
}

}  // namespace feint
