/* edgeelm's binary frames in C99, with no heap and no stdio. See docs/wire-formats.md. */
#ifndef EDGEELM_FRAME_H
#define EDGEELM_FRAME_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#if defined(__BYTE_ORDER__) && __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "Payloads are little-endian floats, sent as they lie in memory."
#endif

#ifdef __cplusplus
extern "C" {
#endif

#define EDGEELM_NAMES 'N'  /**< The channels' names, separated by commas. */
#define EDGEELM_SAMPLE 'S' /**< One float for each channel. */
#define EDGEELM_REPLY 'R'  /**< One float for each output, under the sample's sequence and time. */

/** Bytes that a reader needs for frames with this many bytes of payload. */
#define EDGEELM_READER_SIZE(payload) ((payload) + 13)

typedef struct {
    uint8_t kind;
    uint32_t sequence;
    uint32_t micros;
    const void *payload; /**< Not aligned in a received frame: copy floats out with memcpy. */
    size_t size;         /**< Of the payload, in bytes. */
} edgeelm_frame;

/** Takes the next bytes for the wire, at most 64 at a time. */
typedef void (*edgeelm_sink)(void *context, const uint8_t *bytes, size_t size);

/** Send a frame. It needs no buffer beyond about 100 bytes of stack. */
void edgeelm_frame_write(const edgeelm_frame *frame, edgeelm_sink sink, void *context);

typedef struct {
    uint8_t *buffer;
    size_t capacity;
    size_t size;
    uint8_t code; /**< Of the COBS block being read; 0 between frames. */
    uint8_t left; /**< Bytes to come in that block. */
    bool overflowed;
    uint32_t rejected; /**< Damaged frames, and those too long for the buffer. */
} edgeelm_reader;

void edgeelm_reader_init(edgeelm_reader *reader, uint8_t *buffer, size_t capacity);

/** Take one byte. True when it ends an intact frame, whose payload lasts until the next call. */
bool edgeelm_reader_push(edgeelm_reader *reader, uint8_t byte, edgeelm_frame *frame);

#ifdef __cplusplus
}
#endif

#endif
