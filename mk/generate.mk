# The tools in tests/tools, which are linked with the library. Tests and benchmarks use them.

TEST_TOOLS := $(patsubst tests/tools/%.c,$(BUILD)/tests/%,$(wildcard tests/tools/*.c))

$(TEST_TOOLS): $(BUILD)/tests/%: $(BUILD)/tests/tools/%.o $(ARCHIVE)
	$(call say,LINK) $(CC) $(ALL_CFLAGS) $(LDFLAGS) -o $@ $^ $(ALL_LDLIBS)

test-programs: $(TEST_TOOLS)
