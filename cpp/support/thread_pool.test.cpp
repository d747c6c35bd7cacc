#include "support/thread_pool.hpp"

#include <doctest/doctest.h>

#include <stdexcept>
#include <string>

namespace feint {

TEST_CASE("each task of each round runs once") {
  ThreadPool pool(3, std::chrono::microseconds(10));
  std::vector<int> runs(50);
  for (int round = 0; round < 200; ++round) {
    pool.run(runs.size(), [&](size_t index, size_t) { ++runs[index]; });
  }
  CHECK(runs == std::vector<int>(50, 200));
}

TEST_CASE("each short job runs once, and a failure is handed on") {
  ThreadPool pool(2);
  std::vector<int> done(100);
  for (int round = 0; round < 200; ++round) pool.for_each(100, [&](size_t job) { ++done[job]; });
  CHECK(done == std::vector<int>(100, 200));
  CHECK_THROWS_AS(pool.for_each(100, [](size_t) { throw std::range_error("job"); }),
                  std::range_error);
}

TEST_CASE("the failure of the first task is the one thrown") {
  ThreadPool pool(3, std::chrono::microseconds(10));
  const auto task = [](size_t index, size_t) {
    if (index >= 7) throw std::runtime_error(std::to_string(index));
  };
  CHECK_THROWS_WITH(pool.run(30, task), "7");
}

TEST_CASE("a monitor that stops the caller stops all long tasks") {
  std::atomic<int> begun = 0;
  Monitor monitor([&](uint64_t /*states*/) { return begun == 2; });
  const auto endless = [&](size_t /*index*/, Monitor& own) {
    for (++begun;;) own.poll();
  };
  CHECK_THROWS_AS(run_with_monitors(5, 2, monitor, endless), StopRequest);
  CHECK(begun == 2);
}

}  // namespace feint
