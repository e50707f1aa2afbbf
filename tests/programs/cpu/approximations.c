// rcpps, rsqrtps and the x87 transcendentals, whose last bits vary by vendor, are near and replay.
// test-output: varies
#include "check.h"
#include <xmmintrin.h>

int main(void) {
    for (volatile float x = 0.7f; x < 50; x *= 1.9f) {
        float reciprocal = _mm_rcp_ps(_mm_set1_ps(x))[2], root = _mm_rsqrt_ss(_mm_set_ss(x))[0];
        long double sine, cosine;
        asm("fsincos" : "=t"(cosine), "=u"(sine) : "0"((long double)x));
        CHECK(__builtin_fabsf(reciprocal * x - 1) < 0.001f);
        CHECK(__builtin_fabsf(root * root * x - 1) < 0.002f);
        CHECK(__builtin_fabsl(sine * sine + cosine * cosine - 1) < 1e-15);
        say("%a %a %La", reciprocal, root, sine);
    }
    return 0;
}
