/* Start-up and drivers for Arm's MPS2 board with the AN386 Cortex-M4F, as QEMU emulates it. */
#include <stddef.h>
#include <string.h>

#include "board.h"

#define REGISTER(address) (*(volatile uint32_t *)(address))
#define UART_DATA REGISTER(0x40004000)
#define UART_STATE REGISTER(0x40004004)
#define UART_CONTROL REGISTER(0x40004008)
#define UART_CLEAR REGISTER(0x4000400C)
#define UART_DIVIDER REGISTER(0x40004010)
#define TICK_CONTROL REGISTER(0xE000E010)
#define TICK_RELOAD REGISTER(0xE000E014)
#define TICK_VALUE REGISTER(0xE000E018)
#define IRQ_ENABLE REGISTER(0xE000E100)
#define IRQ_CLEAR REGISTER(0xE000E280)
#define RESET_CONTROL REGISTER(0xE000ED0C)
#define COPROCESSORS REGISTER(0xE000ED88)

enum { TX = 1, RX = 2, RX_INTERRUPT = 8, MOST_TICKS = 0xFFFFFF, UNTOUCHED = 0xA5 };

extern uint8_t data_image[], data_start[], data_end[], zeros_end[], stack_end[];
int main(void);

uint8_t board_read(void)
{
    while (!(UART_STATE & RX)) {
        __asm__ volatile("wfi"); /* a pending interrupt ends this, though interrupts are masked */
        UART_CLEAR = RX;
        IRQ_CLEAR = 1;
    }
    return (uint8_t)UART_DATA;
}

void board_write(uint8_t byte)
{
    while (UART_STATE & TX) {
    }
    UART_DATA = byte;
}

void board_start_watch(void)
{
    TICK_RELOAD = MOST_TICKS;
    TICK_VALUE = 0;
    TICK_CONTROL = 5;
}

uint32_t board_stop_watch(void)
{
    const uint32_t ticks = MOST_TICKS - TICK_VALUE;
    TICK_CONTROL = 4;
    return ticks;
}

uint32_t board_stack_used(void)
{
    const uint8_t *byte = zeros_end;
    while (*byte == UNTOUCHED) {
        byte++;
    }
    return (uint32_t)(stack_end - byte);
}

static void on_fault(void)
{
    RESET_CONTROL = 0x05FA0004;
    for (;;) {
    }
}

void on_reset(void)
{
    __asm__ volatile("cpsid i");
    COPROCESSORS |= 0xFu << 20;
    __asm__ volatile("dsb\n isb");
    memcpy(data_start, data_image, (size_t)(data_end - data_start));
    memset(data_end, 0, (size_t)(zeros_end - data_end));
    memset(zeros_end, UNTOUCHED, (size_t)(stack_end - zeros_end) - 64);
    UART_DIVIDER = 16;
    UART_CONTROL = TX | RX | RX_INTERRUPT;
    (void)UART_DATA;
    IRQ_ENABLE = 1;
    main();
}

__attribute__((used, section(".vectors"))) static const struct {
    uint8_t *stack;
    void (*handlers[3])(void);
} VECTORS = {stack_end, {on_reset, on_fault, on_fault}};
