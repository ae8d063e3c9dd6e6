/* An arm's controller: PD feedback plus the exported compensator, whose model goes on learning.
 *
 * The drives send a SAMPLE frame for each tick, and are sent a REPLY. Until a frame of gains has
 * come, the feedback is zero.
 */
#include <math.h>
#include <string.h>

#include "board.h"
#include "edgeelm_frame.h"
#include "model.h"

#if !defined(MODEL_JOINTS) || MODEL_USES_PRIOR || !MODEL_HAS_COMPENSATOR
#error "This firmware needs the export of an arm, with its compensator and without a prior."
#endif

enum { N = MODEL_JOINTS, GAINS = 'G', STACK = 'K' };

static struct {
    float q[N], qd[N], tau[N]; /* measured at the frame's time */
    float age;                 /* of that measurement [s] */
    float q_target[N], qd_target[N], qdd_target[N];
    float nominal[N]; /* the feed-forward without a model, such as gravity */
} sample;

static struct {
    float kp[N], kd[N];
} gains;

static struct {
    float torque[N], activity, contacts, payload;
    float ticks; /* that it took to work out */
} reply;

static model_state model;
static uint8_t buffer[EDGEELM_READER_SIZE(sizeof sample)];

static void control(float dt)
{
    static float feedback[N]; /* stays as it is while a joint's sensors are unreadable */
    int j;
    model_learn(&model, dt, sample.q, sample.tau, sample.qd, NULL);
    model_compensate(&model, dt, sample.q_target, sample.qd_target, sample.qdd_target,
                     sample.nominal, NULL, reply.torque);
    reply.activity = (float)model.activity, reply.contacts = (float)model.contacts;
#if MODEL_HAS_PAYLOAD
    reply.payload = model_payload(&model, NULL);
#endif
    for (j = 0; j < N; j++) {
        const float error = sample.q_target[j] - (sample.q[j] + sample.age * sample.qd[j]);
        const float error_rate = sample.qd_target[j] - sample.qd[j];
        if (fabsf(error) + fabsf(error_rate) < 1e6f) {
            feedback[j] = gains.kp[j] * error + gains.kd[j] * error_rate;
        }
        reply.torque[j] += feedback[j];
    }
}

static void to_uart(void *context, const uint8_t *bytes, size_t size)
{
    (void)context;
    while (size--) {
        board_write(*bytes++);
    }
}

static void answer(edgeelm_frame frame, const void *values, size_t size)
{
    frame.kind = EDGEELM_REPLY, frame.payload = values, frame.size = size;
    edgeelm_frame_write(&frame, to_uart, NULL);
}

int main(void)
{
    edgeelm_frame frame = {0, 0, 0, NULL, 0};
    edgeelm_reader reader;
    uint32_t before = 0;
    model_init(&model);
    edgeelm_reader_init(&reader, buffer, sizeof buffer);
    answer(frame, "", 0); /* ready */
    for (;;) {
        if (!edgeelm_reader_push(&reader, board_read(), &frame)) {
            continue;
        }
        if (frame.kind == EDGEELM_SAMPLE && frame.size == sizeof sample) {
            memcpy(&sample, frame.payload, sizeof sample);
            board_start_watch();
            control(1e-6f * (float)(int32_t)(frame.micros - before));
            reply.ticks = (float)board_stop_watch();
            before = frame.micros;
            answer(frame, &reply, sizeof reply);
        } else if (frame.kind == GAINS && frame.size == sizeof gains) {
            memcpy(&gains, frame.payload, sizeof gains);
            answer(frame, "", 0);
        } else if (frame.kind == STACK) {
            const float used = (float)board_stack_used();
            answer(frame, &used, sizeof used);
        }
    }
}
