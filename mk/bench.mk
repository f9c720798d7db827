# The benchmarks of docs/performance.md. BENCH takes the options of tests/bench/run.

.PHONY: bench

bench:
	@scripts/packages install build vm test bench
	+@$(PARALLEL_MAKE) all test-programs
	@/usr/bin/python3 -B tests/bench/run --build $(BUILD) $(BENCH)
