//! A trace says what it needs of a processor, and brings the results that differ between makes.

use std::arch::x86_64::__cpuid_count;

use ttd_trace_format::{Effect, EventKind, EventReader, InputKind, Item};

use super::build;
use super::forgery::Forgery;

#[test]
fn only_the_features_that_ran_are_noted_and_a_missing_one_is_named() {
    let program = r#"
        int main(int argc, char **argv) {
            if (argc > 1) asm volatile("pclmulqdq $0, %%xmm0, %%xmm0" ::: "xmm0");
            if (argc > 2) asm volatile("aesenc %%xmm0, %%xmm0" ::: "xmm0");
            return 0;
        }
    "#;
    let (scratch, _) = build(program, &[]);
    scratch.record("run.ttd", &["./program", "x"]).run().success();
    let used = scratch.run_info("run.ttd")["cpu_features"].to_string();
    assert!(
        used.contains("pclmulqdq") && !used.contains("aes") && !used.contains("avx512"),
        "{used}"
    );

    // No processor has both AMD's XOP and the Xeon Phi's AVX-512 ER.
    let has_xop = __cpuid_count(0x8000_0001, 0).ecx >> 11 & 1 == 1;
    let lacking = if has_xop { "avx512er" } else { "xop" };
    let mut forgery = Forgery::of(&scratch.path("run.ttd"));
    forgery.run.cpu_use.features.push(lacking.into());
    forgery.write(&scratch.path("foreign.ttd"));
    for words in [&["replay", "foreign.ttd"][..], &["show", "foreign.ttd", "end"]] {
        scratch.ttd(words).run().expect_status(2).expect_stderr(&format!("used {lacking}, which"));
    }
    scratch.ttd(&["events", "foreign.ttd"]).run().success();
}

const APPROXIMATIONS: &str = r#"
#include <immintrin.h>
#include <stdio.h>
int main(int quiet, char **argv) {
    static float in[8] __attribute__((aligned(32))) = {1, -3, 0, 1e38f, 1e-40f, 7.5f, __builtin_inff(), 0.3f};
    static float out[6][8];
    long double sine = 0.5L, cosine, power;
    __m128 low = _mm_load_ps(in), high = _mm_load_ps(in + 4);
    asm("rcpps %1, %0" : "=x"(*(__m128 *)out[0]) : "m"(*(__m128 *)in));
    asm("rsqrtps %1, %0" : "=x"(*(__m128 *)out[1]) : "x"(high));
    asm("rcpss %1, %0" : "+x"(high) : "m"(in[5]));
    _mm_storeu_ps(out[2], high);
    asm("vrsqrtps %3, %%ymm1; vmovups %%ymm1, %0; vrcpps %%ymm1, %%ymm1; vmovups %%ymm1, %1;"
        "vrsqrtss %4, %5, %%xmm1; vmovups %%ymm1, %2; vzeroupper"
        : "=m"(out[3]), "=m"(out[4]), "=m"(out[5]) : "m"(in), "x"(low), "x"(high) : "xmm1");
    asm("fsincos" : "=t"(cosine), "=u"(sine) : "0"(sine));
    asm("fyl2x" : "=t"(power) : "0"(cosine), "u"(sine) : "st(1)");
    float reciprocal = out[0][0];
    if (quiet > 1) // @results
        asm volatile("syscall" : : "a"(231), "D"(0), "S"(0), "d"(0), "c"(0), "b"(0));
    for (int at = 0; at < 48; at++) printf("%a ", out[at / 8][at % 8]);
    printf("%La %La %La\n", sine, cosine, power);
}
"#;

#[test]
fn approximate_results_come_from_the_trace_and_not_from_this_processor() {
    let (scratch, source) = build(APPROXIMATIONS, &[]);
    let native = scratch.command("./program").run().success();
    scratch.record("run.ttd", &["./program"]).run().success().expect_output_of(&native);
    scratch.replay("run.ttd").expect_output_of(&native);
    let when = format!("program.c:{}#1", crate::harness::marker_line(source, "results"));
    let value = |trace: &str, name: &str| {
        scratch.ttd(&["show", "--json", trace, &when, name]).run().success().json()["values"][name]
            .clone()
    };

    // Another processor's table, which differs only for an operand that is never used.
    let mut forgery = Forgery::of(&scratch.path("run.ttd"));
    let table = forgery.run.cpu_use.reciprocals.unwrap();
    forgery.blobs.get_mut(&table).unwrap()[4 * 99 + 2] ^= 1;
    forgery.write(&scratch.path("other.ttd"));
    scratch.replay("other.ttd").expect_output_of(&native);

    // One that has other ideas about 1/1, and about cosines.
    scratch.record("quiet.ttd", &["./program", "quiet"]).run().success();
    let mut forgery = Forgery::of(&scratch.path("quiet.ttd"));
    forgery.blobs.get_mut(&table).unwrap()[..4].copy_from_slice(&0.75f32.to_le_bytes());
    for (.., events) in &mut forgery.chunks {
        let old = std::mem::take(&mut events.items);
        let mut reader = EventReader::new(&old);
        while let Some(event) = reader.next_event().unwrap() {
            for mut effect in reader.effects().iter().copied() {
                if let Effect::SetX87 { top, .. } = &mut effect {
                    top[0] = *b"\0\0\0\0\0\0\0\x80\x00\x40";
                }
                Item::Effect(effect).append_to(&mut events.items);
            }
            Item::Event(event).append_to(&mut events.items);
        }
    }
    forgery.write(&scratch.path("other.ttd"));
    assert_eq!([value("other.ttd", "reciprocal"), value("other.ttd", "cosine")], ["0.75", "2"]);
}

#[test]
fn undefined_flags_and_machine_state_come_from_the_trace() {
    let program = r#"
        int main(void) {
            unsigned long pushed, loaded = 0, number = 3;
            unsigned char table[10];
            asm volatile("sub $128, %%rsp; imul %1, %1; pushfq; pop %%rcx; add $128, %%rsp;"
                         "mov %%rcx, %0; xor %%ecx, %%ecx" : "=m"(pushed), "+d"(number) : : "rcx");
            asm volatile("imul %1, %1; lahf" : "+a"(loaded), "+r"(number));
            int after_pushf = pushed >> 4 & 1, after_lahf = loaded >> 12 & 1;
            asm volatile("xor %%eax, %%eax; xor %%edx, %%edx; sidt %0" : "=m"(table) : : "rax", "rdx");
            int first = table[0];
            asm volatile("syscall" : : "a"(231), "D"(0), "S"(0), "d"(0), "c"(0), "b"(0)); // @results
        }
    "#;
    const AUXILIARY_CARRY: u16 = 1 << 4;
    let (scratch, source) = build(program, &[]);
    scratch.record("run.ttd", &["./program"]).run().success();
    let when = format!("program.c:{}#1", crate::harness::marker_line(source, "results"));
    let values = |trace: &str| {
        ["after_pushf", "after_lahf", "first"].map(|name| {
            let shown = scratch.ttd(&["show", "--json", trace, &when, name]).run().success().json();
            shown["values"][name].as_str().unwrap().parse::<u8>().unwrap()
        })
    };

    // A processor that leaves the other value in a flag that `imul` does not define.
    let mut forgery = Forgery::of(&scratch.path("run.ttd"));
    for (.., events) in &mut forgery.chunks {
        let old = std::mem::take(&mut events.items);
        let mut reader = EventReader::new(&old);
        while let Some(mut event) = reader.next_event().unwrap() {
            for mut effect in reader.effects().iter().copied() {
                if let Effect::Write { bytes, .. } = &mut effect
                    && event.kind == EventKind::Input(InputKind::Descriptor)
                {
                    *bytes = &[77; 10];
                }
                Item::Effect(effect).append_to(&mut events.items);
            }
            if event.kind == EventKind::MemoryChanged {
                event.flags ^= AUXILIARY_CARRY;
            }
            Item::Event(event).append_to(&mut events.items);
        }
    }
    forgery.write(&scratch.path("other.ttd"));
    let [after_pushf, after_lahf, _] = values("run.ttd");
    assert_eq!(values("other.ttd"), [after_pushf ^ 1, after_lahf ^ 1, 77]);
}
