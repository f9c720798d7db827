# Test programs that call the library directly.

DRIVERS := $(patsubst tests/drivers/%.c,$(BUILD)/tests/%,$(wildcard tests/drivers/*.c))

test-programs unit-tests: $(DRIVERS)

$(DRIVERS): $(BUILD)/tests/%: $(BUILD)/tests/drivers/%.o $(ARCHIVE)
	$(call say,LINK) $(CC) $(ALL_CFLAGS) $(LDFLAGS) -o $@ $^ $(ALL_LDLIBS)
