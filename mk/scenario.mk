# The compiler does not list what .incbin reads.
$(BUILD)/user/reproduction/replay/program_helpers.o: user/reproduction/replay/program_helpers.inc
