/* All that main.c needs of a board. To port the firmware, write these and a linker script. */
#ifndef BOARD_H
#define BOARD_H

#include <stdint.h>

/** Wait for the UART's next byte. */
uint8_t board_read(void);
void board_write(uint8_t byte);

/** A stopwatch that counts ticks of the core's clock. */
void board_start_watch(void);
uint32_t board_stop_watch(void);

/** The most stack that has been in use, in bytes. */
uint32_t board_stack_used(void);

#endif
