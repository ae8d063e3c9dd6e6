#include "edgeelm_frame.h"

enum { HEADER_SIZE = 9, CRC_SIZE = 4, FULL_BLOCK = 254, BATCH = 64 };

/* CRC-32 as in zlib, four bits at a time, so that the table suits the smallest boards. */
static uint32_t crc32_add(uint32_t crc, const uint8_t *bytes, size_t size)
{
    static const uint32_t table[16] = {
        0x00000000, 0x1DB71064, 0x3B6E20C8, 0x26D930AC,
        0x76DC4190, 0x6B6B51F4, 0x4DB26158, 0x5005713C,
        0xEDB88320, 0xF00F9344, 0xD6D6A3E8, 0xCB61B38C,
        0x9B64C2B0, 0x86D3D2D4, 0xA00AE278, 0xBDBDF21C,
    };
    crc = ~crc;
    for (size_t i = 0; i < size; i++) {
        crc ^= bytes[i];
        crc = (crc >> 4) ^ table[crc & 15];
        crc = (crc >> 4) ^ table[crc & 15];
    }
    return ~crc;
}

static void store_u32(uint8_t *bytes, uint32_t value)
{
    for (int i = 0; i < 4; i++, value >>= 8) {
        bytes[i] = (uint8_t)value;
    }
}

static uint32_t load_u32(const uint8_t *bytes)
{
    uint32_t value = 0;
    for (int i = 3; i >= 0; i--) {
        value = (value << 8) | bytes[i];
    }
    return value;
}

typedef struct {
    uint8_t header[HEADER_SIZE];
    uint8_t crc[CRC_SIZE];
    const uint8_t *payload;
    size_t payload_size;
    edgeelm_sink sink;
    void *context;
    uint8_t batch[BATCH];
    uint8_t batched;
} writer;

/* Header, payload and CRC are read as one run of bytes, without being copied together. */
static uint8_t byte_at(const writer *w, size_t at)
{
    if (at < HEADER_SIZE) {
        return w->header[at];
    }
    at -= HEADER_SIZE;
    return at < w->payload_size ? w->payload[at] : w->crc[at - w->payload_size];
}

static void put(writer *w, uint8_t byte)
{
    if (w->batched == BATCH) {
        w->sink(w->context, w->batch, BATCH);
        w->batched = 0;
    }
    w->batch[w->batched++] = byte;
}

void edgeelm_frame_write(const edgeelm_frame *frame, edgeelm_sink sink, void *context)
{
    const size_t total = HEADER_SIZE + frame->size + CRC_SIZE;
    writer w;
    w.payload = (const uint8_t *)frame->payload;
    w.payload_size = frame->size;
    w.sink = sink;
    w.context = context;
    w.batched = 0;
    w.header[0] = frame->kind;
    store_u32(w.header + 1, frame->sequence);
    store_u32(w.header + 5, frame->micros);
    store_u32(w.crc, crc32_add(crc32_add(0, w.header, HEADER_SIZE), w.payload, frame->size));

    put(&w, 0);
    for (size_t at = 0; at <= total;) {
        size_t run = 0;
        while (run < FULL_BLOCK && at + run < total && byte_at(&w, at + run) != 0) {
            run++;
        }
        put(&w, (uint8_t)(run + 1));
        for (size_t i = 0; i < run; i++) {
            put(&w, byte_at(&w, at + i));
        }
        at += run < FULL_BLOCK ? run + 1 : run; /* a short block stands for the zero after it */
    }
    put(&w, 0);
    sink(context, w.batch, w.batched);
}

static void restart(edgeelm_reader *reader)
{
    reader->size = 0;
    reader->code = reader->left = 0;
    reader->overflowed = false;
}

void edgeelm_reader_init(edgeelm_reader *reader, uint8_t *buffer, size_t capacity)
{
    reader->buffer = buffer;
    reader->capacity = capacity;
    reader->rejected = 0;
    restart(reader);
}

static void keep(edgeelm_reader *reader, uint8_t byte)
{
    if (reader->size < reader->capacity) {
        reader->buffer[reader->size++] = byte;
    } else {
        reader->overflowed = true;
    }
}

static bool finish(const edgeelm_reader *reader, edgeelm_frame *frame)
{
    const uint8_t *body = reader->buffer;
    if (reader->overflowed || reader->left != 0 || reader->size < HEADER_SIZE + CRC_SIZE) {
        return false;
    }
    const size_t checked = reader->size - CRC_SIZE;
    if (crc32_add(0, body, checked) != load_u32(body + checked)) {
        return false;
    }
    frame->kind = body[0];
    frame->sequence = load_u32(body + 1);
    frame->micros = load_u32(body + 5);
    frame->payload = body + HEADER_SIZE;
    frame->size = checked - HEADER_SIZE;
    return true;
}

bool edgeelm_reader_push(edgeelm_reader *reader, uint8_t byte, edgeelm_frame *frame)
{
    if (byte == 0) {
        const bool intact = finish(reader, frame);
        if (!intact && reader->code != 0) {
            reader->rejected++;
        }
        restart(reader);
        return intact;
    }
    if (reader->left > 0) {
        keep(reader, byte);
        reader->left--;
        return false;
    }
    if (reader->code != 0 && reader->code <= FULL_BLOCK) {
        keep(reader, 0);
    }
    reader->code = byte;
    reader->left = (uint8_t)(byte - 1);
    return false;
}
