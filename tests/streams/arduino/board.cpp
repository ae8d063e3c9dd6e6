// `board echo` sends back each intact frame. `board link` sends samples across the clock's wrap,
// and then lists on standard error the replies that it accepts.
#include <EdgeELM.h>

uint32_t now = 0xFFFFFFFFu - 999999;
static Stream port;

static void sink(void *, const uint8_t *bytes, size_t size) { port.write(bytes, size); }

int main(int, char **argv)
{
    if (strcmp(argv[1], "echo") == 0) {
        static uint8_t buffer[EDGEELM_READER_SIZE(1000)];
        edgeelm_reader reader;
        edgeelm_frame frame;
        edgeelm_reader_init(&reader, buffer, sizeof buffer);
        while (port.available()) {
            if (edgeelm_reader_push(&reader, port.read(), &frame)) {
                edgeelm_frame_write(&frame, sink, NULL);
            }
        }
        fprintf(stderr, "%u", reader.rejected);
        return 0;
    }
    EdgeELM<2, 2> elm(port, "q1 [deg],tau1");
    for (int k = 0; k < 250; k++, now += 10000) {
        const float sample[2] = {k * 0.5f, -k * 0.25f};
        k == 7 ? elm.skip() : elm.send(sample);
    }
    float reply[2];
    while (port.available()) {
        if (elm.receive(reply)) {
            fprintf(stderr, "%g %g %d\n", reply[0], reply[1], elm.fresh());
        }
    }
    now += 60000;
    elm.receive(reply);
    fprintf(stderr, "%d\n", elm.fresh());
}
