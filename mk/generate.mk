# The generator of made-up recordings, which tests and benchmarks use.

$(BUILD)/tests/generate: $(BUILD)/tests/tools/generate.o $(ARCHIVE)
	$(call say,LINK) $(CC) $(ALL_CFLAGS) $(LDFLAGS) -o $@ $^ $(ALL_LDLIBS)

test-programs: $(BUILD)/tests/generate
