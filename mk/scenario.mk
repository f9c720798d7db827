# The compiler does not list what .incbin reads.
$(BUILD)/user/scenario/program_helpers.o: user/scenario/program_helpers.inc
