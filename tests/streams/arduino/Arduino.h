// As much of Arduino as the library uses, on standard input and output.
#include <stdint.h>
#include <stdio.h>

extern uint32_t now;
inline uint32_t micros() { return now; }

struct Stream {
    int available() { return ungetc(getchar(), stdin) != EOF; }
    int read() { return getchar(); }
    size_t write(const uint8_t *bytes, size_t size) { return fwrite(bytes, 1, size, stdout); }
};
extern Stream Serial;
