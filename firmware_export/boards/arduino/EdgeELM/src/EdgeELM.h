// Sends samples to `edgeelm stream`, and receives its replies. See docs/wire-formats.md.
#ifndef EDGEELM_H
#define EDGEELM_H

#include <Arduino.h>
#include <string.h>

#include "edgeelm_frame.h"

/// A link with CHANNELS floats in each sample, and OUTPUTS floats in each reply.
template <size_t CHANNELS, size_t OUTPUTS = 1>
class EdgeELM {
public:
    /// `names` has one name a channel, as in "q1,qd1,tau1", and must outlive the link.
    EdgeELM(Stream &port, const char *names) : port_(port), names_(names)
    {
        edgeelm_reader_init(&reader_, buffer_, sizeof buffer_);
    }

    /// Send a sample taken at `time` [us]. It blocks while the port's buffer is full.
    void send(const float (&values)[CHANNELS], uint32_t time = micros())
    {
        // The names are repeated, so that the host can join at any moment.
        if (sequence_ == 0 || time - namedAt_ >= 1000000UL) {
            write({EDGEELM_NAMES, sequence_, time, names_, strlen(names_)});
            namedAt_ = time;
        }
        write({EDGEELM_SAMPLE, sequence_++, time, values, sizeof values});
    }

    /// Count a sample that was due but not sent, so that the host shows it as lost.
    void skip() { sequence_++; }

    /// Read what has come, without blocking. True if `outputs` now holds a new reply.
    /// Replies to samples taken over `maxAge` microseconds ago are passed over.
    bool receive(float (&outputs)[OUTPUTS], uint32_t maxAge = 50000UL)
    {
        bool received = false;
        edgeelm_frame frame;
        for (int waiting = port_.available(); waiting > 0; waiting--) {
            if (edgeelm_reader_push(&reader_, (uint8_t)port_.read(), &frame) &&
                frame.kind == EDGEELM_REPLY && frame.size == sizeof outputs &&
                (uint32_t)micros() - frame.micros <= maxAge) {
                memcpy(outputs, frame.payload, sizeof outputs);
                answeredAt_ = frame.micros;
                answered_ = received = true;
            }
        }
        // A reply that has grown old must not look new again when the clock wraps.
        answered_ = answered_ && (uint32_t)micros() - answeredAt_ <= maxAge;
        return received;
    }

    /// Whether the latest reply was within `maxAge` at the last `receive`. If not, do not use it.
    bool fresh() const { return answered_; }

    /// How many damaged or overlong frames have come.
    uint32_t rejected() const { return reader_.rejected; }

private:
    static void sink(void *port, const uint8_t *bytes, size_t size)
    {
        static_cast<Stream *>(port)->write(bytes, size);
    }

    void write(const edgeelm_frame &frame) { edgeelm_frame_write(&frame, sink, &port_); }

    Stream &port_;
    const char *names_;
    uint32_t sequence_ = 0, namedAt_ = 0, answeredAt_ = 0;
    bool answered_ = false;
    edgeelm_reader reader_;
    uint8_t buffer_[EDGEELM_READER_SIZE(OUTPUTS * sizeof(float))];
};

#endif
