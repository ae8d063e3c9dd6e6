# make EXPORT=DIR builds DIR/firmware.elf around the C export of an arm.
FRAMES = ../arduino/EdgeELM/src
CORE = -mthumb -mcpu=cortex-m4 -mfpu=fpv4-sp-d16 -mfloat-abi=hard
# Scheduling before registers are allotted only makes this core spill them.
SPEED = -O3 -ffp-contract=fast -fno-math-errno -fno-trapping-math -funroll-loops -fno-schedule-insns
FLAGS = -std=c99 $(SPEED) -Wall -Wextra -pedantic -Werror

firmware:
	$(if $(EXPORT),,$(error Name the export: make EXPORT=DIR))
	arm-none-eabi-gcc $(CORE) $(FLAGS) -I"$(EXPORT)" -I$(FRAMES) -nostartfiles --specs=nano.specs \
	    -T mps2.ld main.c mps2.c $(FRAMES)/edgeelm_frame.c "$(EXPORT)/model.c" \
	    -lm -o "$(EXPORT)/firmware.elf"

.PHONY: firmware
