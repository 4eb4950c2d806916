// Threads that share the same few jobs in every cycle.
//
// A cycle takes microseconds, too short to sleep through, so idle threads spin. Each prefers jobs
// of its own, whose state then stays in its cache, and afterwards takes what others have not begun.
// So on a busy machine, a thread that does not get to run holds nobody up.
#pragma once

#include <atomic>
#include <functional>
#include <thread>
#include <vector>

class Crew {
public:
    using Work = std::function<void(size_t job)>;

    Crew(size_t jobs, size_t threads) : begun(jobs), threads(threads) {
        for (size_t self = 1; self < threads; self++) {
            helpers.emplace_back([this, self] {
                for (uint64_t seen = 0;; take_jobs(self, seen = round)) {
                    wait_until([&] { return round != seen || dismissed; });
                    if (dismissed) return;
                }
            });
        }
    }

    ~Crew() {
        dismissed = true;
        for (std::thread& helper : helpers) helper.join();
    }

    // Does every job once, and returns when all are done.
    void run(const Work& next) {
        work = &next;
        const uint64_t now = ++round;
        take_jobs(0, now);
        wait_until([&] { return done == now * begun.size(); });
    }

private:
    struct alignas(64) Count : std::atomic<uint64_t> {  // a cache line each
        Count() : atomic(0) {}
        using atomic::operator=;
    };

    template <class Condition>
    static void wait_until(Condition holds) {
        for (int spins = 0; !holds(); spins++) {
            if (spins > 20000) std::this_thread::yield();
        }
    }

    void take_jobs(size_t self, uint64_t now) {
        uint64_t taken = 0;
        const auto take = [&](size_t job) {
            uint64_t before = now - 1;
            if (!begun[job].compare_exchange_strong(before, now)) return false;
            (*work)(job);
            taken++;
            return true;
        };
        const ptrdiff_t jobs = begun.size(), step = threads;
        for (ptrdiff_t job = self; job < jobs && take(job); job += step) {}
        // Each thread's jobs from its last, until the two meet.
        for (ptrdiff_t last = jobs - 1; last >= jobs - step; last--) {
            for (ptrdiff_t job = last; job >= 0 && take(job); job -= step) {}
        }
        done += taken;
    }

    Count round, done;
    std::vector<Count> begun;  // for each job, the last round in which it was
    std::atomic<bool> dismissed{false};
    const size_t threads;
    const Work* work = nullptr;  // only a thread that holds a job of this round reads it
    std::vector<std::thread> helpers;
};
