# The compiler does not list what .incbin reads.
$(BUILD)/user/reproduction/program/helpers.o: user/reproduction/program/helpers.inc
