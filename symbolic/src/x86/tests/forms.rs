//! The lines of assembly that are tried.

/// `A` to `D` are the general registers in each width, `M` is memory of that width, and `X`, `Y` and `Z`
/// are vector registers. A vector instruction is tried as SSE, and as AVX in both widths.
#[rustfmt::skip]
const FORMS: &[(&str, &str, &[&str])] = &[
    ("bwdq", "add sub adc sbb cmp and or xor test mov", &["A, B", "A, A", "M, B", "A, M", "B, 77", "M, -3"]),
    ("bwdq", "inc dec neg not mul imul div idiv", &["B", "M"]),
    ("bwdq", "xadd xchg cmpxchg", &["D, B", "M, B"]),
    ("bwdq", "shl shr sar rol ror", &["A, 1", "A, 5", "A, cl", "M, 3"]),
    ("dq", "shld shrd", &["A, B, 1", "A, B, 9", "A, B, cl"]),
    ("wdq", "imul", &["A, B", "A, M", "A, B, -7"]),
    ("wdq", "bt bts btr btc", &["A, B", "A, 11", "M, 3"]),
    ("wdq", "bsf bsr tzcnt lzcnt popcnt", &["A, B", "A, M"]),
    ("wdq", "movzx movsx", &["A, bl", "A, byte ptr [rsi]"]),
    ("dq", "movzx movsx", &["A, bx"]),
    ("wdq", "lea", &["A, [rbx + 4 * rcx - 9]", "A, [ebx + ecx]"]),
    ("wdq", "movbe", &["A, M", "M, A"]),
    ("dq", "bswap", &["A"]),
    ("dq", "shlx shrx sarx andn bzhi bextr mulx", &["A, B, C"]),
    ("dq", "rorx", &["A, B, 13"]),
    ("dq", "blsi blsr blsmsk", &["A, B"]),
    ("q", "movsxd", &["A, ebx"]),
    ("b", "mov add", &["ah, bl", "al, dh"]),
    ("q", "cbw cwde cdqe cwd cdq cqo vzeroupper", &[""]),
    ("wdq", "cmov?", &["A, B"]),
    ("b", "set?", &["A"]),
    ("q", "j?", &["1f"]),
    ("v", "pand pandn por pxor andps andnpd orps xorpd pshufb", &["X, Y, Z", "X, Y, M"]),
    ("v", "paddb paddw paddd paddq psubb psubw psubd psubq pmullw pmulld", &["X, Y, Z"]),
    ("v", "pcmpeqb pcmpeqw pcmpeqd pcmpeqq pcmpgtb pcmpgtw pcmpgtd pcmpgtq", &["X, Y, Z"]),
    ("v", "pminub pminuw pminud pminsb pminsw pminsd pmaxub pmaxuw pmaxud pmaxsb pmaxsw pmaxsd", &["X, Y, Z"]),
    ("v", "punpcklbw punpckhbw punpcklwd punpckldq punpcklqdq punpckhqdq unpcklps unpckhpd", &["X, Y, Z"]),
    ("v", "palignr shufps shufpd", &["X, Y, Z, 5"]),
    ("v", "psrldq pslldq", &["X, Y, 3"]),
    ("v", "ptest movdqa movdqu movaps movupd movddup", &["X, Z", "X, M"]),
    ("v", "movdqu movups", &["M, X"]),
    ("v", "pshufd pshuflw", &["X, Z, 0x1b"]),
    ("v", "pmovmskb movmskps movmskpd", &["eax, X"]),
    ("q", "pcmpistri vpcmpistri", &["xmm0, xmm1, 0x02", "xmm0, xmm1, 0x12", "xmm0, xmm1, 0x3a", "xmm0, xmm1, 0x1a", "xmm0, xmm1, 0x42"]),
    ("q", "movq vmovq", &["xmm0, rax", "rax, xmm1", "xmm0, xmm1", "xmm0, M", "M, xmm1"]),
    ("d", "movd vmovd", &["xmm0, eax", "eax, xmm1"]),
    ("q", "movsd movhps movlpd", &["xmm0, M", "M, xmm0"]),
    ("q", "movss movsd movhlps movlhps pmovzxbw vpbroadcastb vpbroadcastd", &["xmm0, xmm1"]),
    ("q", "pextrb pextrw pextrd", &["eax, xmm1, 3"]),
    ("q", "pinsrb pinsrw pinsrd", &["xmm1, eax, 3"]),
    ("q", "vinserti128", &["ymm0, ymm1, xmm2, 1"]),
    ("q", "vextracti128", &["xmm0, ymm1, 1"]),
    ("q", "vpermq", &["ymm0, ymm1, 0x4e"]),
    // The conditions as they follow a comparison or a test, and loads at an index.
    ("bd", "cmp sub test", &["A, B; set? dl", "A, 40; set? dl"]),
    ("d", "movzx", &["A, bl; and A, 15; mov D, [rsi + 4 * rax]", "A, bl; shr A, 2; movsx D, byte ptr [rsi + rax]"]),
    ("d", "cdq", &["; idiv B"]),
    ("d", "xor", &["D, D; div B"]),
];

pub fn lines() -> Vec<String> {
    let mut lines = Vec::new();
    for (widths, names, forms) in FORMS {
        let widths = widths.replace('v', "sxy");
        for (width, name, form) in widths.chars().flat_map(|width| {
            names.split(' ').flat_map(move |name| forms.iter().map(move |it| (width, name, it)))
        }) {
            let general = |letter: char| match (width, letter.to_ascii_lowercase()) {
                ('b', it) => format!("{it}l"),
                ('w', it) => format!("{it}x"),
                ('d', it) => format!("e{it}x"),
                (_, it) => format!("r{it}x"),
            };
            let size = ["byte", "word", "dword", "qword", "xmmword", "xmmword", "ymmword"]
                ["bwdqsxy".find(width).unwrap()];
            let spelt = |letter: char| match letter {
                'A'..='D' => general(letter),
                'M' if name == "movddup" && width != 'y' => "qword ptr [rsi]".into(),
                'M' => format!("{size} ptr [rsi]"),
                'X'..='Z' => {
                    format!("{}mm{}", if width == 'y' { 'y' } else { 'x' }, letter as u8 - b'X')
                }
                other => other.into(),
            };
            let form = if width == 's' { form.replace("Y, ", "") } else { form.to_string() };
            let line = format!(
                "{}{name} {}",
                if "xy".contains(width) { "v" } else { "" },
                String::from_iter(form.chars().map(spelt))
            );
            match line.contains('?') {
                true => lines.extend(
                    "o no b ae e ne be a s ns p np l ge le g"
                        .split(' ')
                        .map(|it| line.replace('?', it)),
                ),
                false => lines.push(line),
            }
        }
    }
    lines
}
