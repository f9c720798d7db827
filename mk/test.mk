# Tests, fuzzers and linters. docs/internals/testing.md describes them.

SANITIZE := -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer
FUZZ_SECONDS ?= 60
STRICT_MAKE = $(PARALLEL_MAKE) $(if $(filter undefined,$(origin WERROR)),WERROR=-Werror)

CASES := $(patsubst tests/cases/%.c,$(BUILD)/tests/%,$(wildcard tests/cases/*.c))
TEST_PROGRAMS := $(patsubst tests/programs/%.c,$(BUILD)/tests/%,$(wildcard tests/programs/*.c))
UNIT_TESTS := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/unit/test_*.c))
UNIT_HELPERS := $(filter-out tests/unit/test_%,$(wildcard tests/unit/*.c))
FUZZERS := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/fuzz/fuzz_*.c))
TEST_LDLIBS := -Wl,--as-needed -libverbs -lrdmacm -lmlx5 -pthread

.PHONY: test test-long test-build test-programs unit-tests fuzz fuzzers fuzz-objects lint

test: packages-test
	+@$(STRICT_MAKE) test-build
	@tests/run --build $(BUILD) --sanitized $(BUILD)/sanitize $(TESTS)

test-long: packages-test packages-long
	+@$(STRICT_MAKE) all test-programs arm64-test-programs
	@tests/run --build $(BUILD) $(or $(TESTS),--long tests/guest tests/long)

test-build: all test-programs arm64-test-programs
	+@$(MAKE) BUILD=$(BUILD)/sanitize CFLAGS='-O1 -g1 $(SANITIZE)' all unit-tests

test-programs: $(CASES) $(TEST_PROGRAMS)
unit-tests: $(UNIT_TESTS)
fuzzers: $(FUZZERS)
fuzz-objects: $(FUZZERS:=.o)

$(CASES): $(BUILD)/tests/%: tests/cases/%.c tests/cases/rig.h
	$(call say,CC) $(CC) -O2 -g -o $@ $< $(TEST_LDLIBS)

$(TEST_PROGRAMS): $(BUILD)/tests/%: tests/programs/%.c $(wildcard tests/programs/*.h tests/cases/*.h)
	$(call say,CC) $(CC) -std=gnu11 -D_GNU_SOURCE $(WARNINGS) -O2 -g -Iinclude \
		-isystem tests/cases -o $@ $< $(TEST_LDLIBS)

# cmocka 2 deprecates assertions whose successors cmocka 1 lacks.
$(BUILD)/tests/unit/%.o: ALL_CPPFLAGS += -DCMOCKA_DISABLE_DEPRECATION_WARNINGS
$(BUILD)/tests/unit/test_mlx5: $(call objects,$(wildcard user/vm/mlx5/*.c))
$(UNIT_TESTS): %: %.o $(call objects,$(UNIT_HELPERS)) $(ARCHIVE)
	$(call say,LINK) $(CC) $(ALL_CFLAGS) $(LDFLAGS) -o $@ $(filter %.o,$^) $(ARCHIVE) $(ALL_LDLIBS) -lcmocka

$(FUZZERS): %: %.o $(ARCHIVE)
	$(call say,LINK) $(CC) $(ALL_CFLAGS) $(LDFLAGS) -fsanitize=fuzzer -o $@ $^ $(ALL_LDLIBS)

fuzz: packages-test
	+@$(PARALLEL_MAKE) BUILD=$(BUILD)/fuzz CC=$(CLANG) \
		CFLAGS='-O1 -g $(SANITIZE) -fsanitize=fuzzer-no-link' fuzzers
	@scripts/fuzz $(BUILD)/fuzz $(FUZZ_SECONDS) $(FUZZ)

lint: packages-lint
	+@$(MAKE) -s skeletons
	@USER_FLAGS='$(subst ','\'',-std=gnu11 $(ALL_CPPFLAGS))' BPF_FLAGS='$(BPF_CFLAGS)' \
		scripts/lint $(FILES)
