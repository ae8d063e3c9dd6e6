// One joint, with a potentiometer on A0 and a current sensor on A1. On the host:
//
//     edgeelm stream /dev/ttyACM0 -o joint.elm --reply
//
// The LED lights when the measured torque is far from the predicted one.
#include <EdgeELM.h>

const uint32_t PERIOD = 5000;  // microseconds
const float RAD_PER_COUNT = 4.71f / 1023;
const float NM_PER_COUNT = 0.002f;
const float SURPRISE = 0.2f;  // Nm

EdgeELM<2, 1> elm(Serial, "q1,tau1");
float sample[2], predicted[1];
uint32_t due;

void setup()
{
    Serial.begin(115200);
    pinMode(LED_BUILTIN, OUTPUT);
    due = micros();
}

void loop()
{
    elm.receive(predicted);
    if ((int32_t)(micros() - due) < 0) {
        return;
    }
    due += PERIOD;
    digitalWrite(LED_BUILTIN, elm.fresh() && fabs(sample[1] - predicted[0]) > SURPRISE);
    sample[0] = analogRead(A0) * RAD_PER_COUNT;
    sample[1] = (analogRead(A1) - 512) * NM_PER_COUNT;
    elm.send(sample);
}
