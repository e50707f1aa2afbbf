//! The library functions that are judged by their meaning, and not by their instructions.
//!
//! An allocator's own accesses lie outside every block, and string functions read past the end of a
//! string on purpose.

use serde::{Deserialize, Serialize};

use crate::thread_calls::ThreadCall;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Routine {
    Allocator(AllocatorCall),
    /// With the bytes in each character.
    Text(TextCall, u8),
    /// The stack protector has found its value overwritten.
    StackCheckFailed,
    /// Only the checks of threads ask for these.
    Thread(ThreadCall),
}

/// The numbers are those of arguments, from 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum AllocatorCall {
    Allocate {
        size: u8,
        count: Option<u8>,
        contents: Contents,
    },
    /// `posix_memalign`, which gives its block through a pointer.
    AllocateInto,
    /// The block is the first argument.
    Resize {
        size: u8,
        count: Option<u8>,
        contents: Contents,
    },
    /// It returns the size that the block then has.
    Measure,
    Free,
    /// It touches the allocator's own memory, and no block.
    Upkeep,
}

/// What the new bytes of a block hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Contents {
    Unwritten,
    Zeros,
    /// jemalloc's flags, in this argument, say which.
    ByFlags(u8),
}

/// `is_bounded` says that an argument after the usual ones limits the number of characters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum TextCall {
    CopyMemory,
    SetMemory {
        length: u8,
    },
    Length {
        is_bounded: bool,
    },
    /// A bounded one fills the rest with zeros.
    CopyString {
        is_bounded: bool,
    },
    Append {
        is_bounded: bool,
    },
    Compare {
        is_bounded: bool,
        ends_at_zero: bool,
        ignores_case: bool,
    },
    /// For the character in its second argument.
    Find {
        is_bounded: bool,
        ends_at_zero: bool,
    },
    FindLast {
        is_bounded: bool,
    },
    /// How far it reads the first string depends on the second.
    Scan(Sought),
    FindMemory,
}

/// What a scan stops at, given its second string.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Sought {
    Character { gives_pointer: bool },
    OtherCharacter,
    String { ignores_case: bool },
}

/// Those of jemalloc's builds, of mimalloc, and of glibc's own names.
const ALLOCATOR_PREFIXES: [&str; 6] = ["je_", "_rjem_", "mi_", "__libc_", "tc_", ""];

fn allocator_call(name: &str) -> Option<AllocatorCall> {
    use AllocatorCall::*;
    use Contents::*;
    let allocate = |size, contents| Allocate { size, count: None, contents };
    Some(match name {
        "malloc" | "valloc" | "pvalloc" | "malloc_small" | "malloc_aligned" | "new"
        | "new_nothrow" | "new_aligned" => allocate(0, Unwritten),
        "zalloc" | "zalloc_small" | "zalloc_aligned" => allocate(0, Zeros),
        "calloc" | "calloc_aligned" => Allocate { size: 1, count: Some(0), contents: Zeros },
        "mallocn" | "new_n" => Allocate { size: 1, count: Some(0), contents: Unwritten },
        "memalign" | "aligned_alloc" => allocate(1, Unwritten),
        "mallocx" => allocate(0, ByFlags(1)),
        "posix_memalign" => AllocateInto,
        "realloc" | "realloc_aligned" => Resize { size: 1, count: None, contents: Unwritten },
        "rezalloc" | "rezalloc_aligned" => Resize { size: 1, count: None, contents: Zeros },
        "rallocx" => Resize { size: 1, count: None, contents: ByFlags(2) },
        "reallocarray" | "reallocn" => Resize { size: 2, count: Some(1), contents: Unwritten },
        "malloc_usable_size" | "usable_size" | "sallocx" | "xallocx" => Measure,
        "free" | "cfree" | "dallocx" | "sdallocx" | "free_sized" | "free_aligned_sized"
        | "free_size" | "free_aligned" | "free_size_aligned" => Free,
        "malloc_trim" | "mallinfo" | "mallinfo2" | "mallopt" | "collect" => Upkeep,
        _ => return None,
    })
}

/// The names that any program may use for a function of its own, unless they have a prefix.
const ONLY_WITH_PREFIX: [&str; 8] = [
    "new",
    "zalloc",
    "zalloc_small",
    "usable_size",
    "collect",
    "free_size",
    "free_aligned",
    "malloc_small",
];

fn text_call(name: &str) -> Option<(TextCall, u8)> {
    use TextCall::*;
    let (name, unit) = match (name.strip_prefix("wcs"), name.strip_prefix("wmem")) {
        (Some(rest), _) => (format!("str{rest}"), 4),
        (_, Some(rest)) => (format!("mem{rest}"), 4),
        _ => (name.to_owned(), 1),
    };
    let compare =
        |is_bounded, ends_at_zero, ignores_case| Compare { is_bounded, ends_at_zero, ignores_case };
    let call = match &*name {
        "memcpy" | "memmove" | "mempcpy" => CopyMemory,
        "memset" => SetMemory { length: 2 },
        "bzero" => SetMemory { length: 1 },
        "strlen" => Length { is_bounded: false },
        "strnlen" => Length { is_bounded: true },
        "strcpy" | "stpcpy" => CopyString { is_bounded: false },
        "strncpy" | "stpncpy" => CopyString { is_bounded: true },
        "strcat" => Append { is_bounded: false },
        "strncat" => Append { is_bounded: true },
        "strcmp" => compare(false, true, false),
        "strncmp" => compare(true, true, false),
        "strcasecmp" | "strcasecmp_l" if unit == 1 => compare(false, true, true),
        "strncasecmp" | "strncasecmp_l" if unit == 1 => compare(true, true, true),
        "memcmp" | "bcmp" | "memcmpeq" => compare(true, false, false),
        "strchr" | "strchrnul" | "index" => Find { is_bounded: false, ends_at_zero: true },
        "memchr" => Find { is_bounded: true, ends_at_zero: false },
        "rawmemchr" => Find { is_bounded: false, ends_at_zero: false },
        "strrchr" | "rindex" => FindLast { is_bounded: false },
        "memrchr" => FindLast { is_bounded: true },
        "strspn" if unit == 1 => Scan(Sought::OtherCharacter),
        "strcspn" if unit == 1 => Scan(Sought::Character { gives_pointer: false }),
        "strpbrk" if unit == 1 => Scan(Sought::Character { gives_pointer: true }),
        "strstr" if unit == 1 => Scan(Sought::String { ignores_case: false }),
        "strcasestr" if unit == 1 => Scan(Sought::String { ignores_case: true }),
        "memmem" => FindMemory,
        _ => return None,
    };
    Some((call, unit))
}

impl Routine {
    /// `in_allocator` says that the symbol's binary has an allocator with a prefix of its own, which also defines
    /// C++'s operators. Elsewhere those only call `malloc`, and a name such as `tc_new` is the program's own.
    pub fn named(name: &str, in_allocator: bool) -> Option<Self> {
        if name == "__stack_chk_fail" {
            return Some(Self::StackCheckFailed);
        }
        let operator = match name.get(..5) {
            Some("_Znwm" | "_Znam") if !name.ends_with("Pv") => "new",
            Some("_ZdlP" | "_ZdaP") if !name.ends_with("S_") => "free",
            _ => "",
        };
        let prefixed = ALLOCATOR_PREFIXES.iter().find_map(|prefix| {
            let rest = name
                .strip_prefix(prefix)
                .filter(|_| in_allocator || ["", "__libc_"].contains(prefix))?;
            allocator_call(rest).filter(|_| !prefix.is_empty() || !ONLY_WITH_PREFIX.contains(&rest))
        });
        let allocator = prefixed.or(allocator_call(operator).filter(|_| in_allocator));
        let text = || text_call(name.trim_start_matches("__"));
        allocator.map(Self::Allocator).or_else(|| text().map(|(call, unit)| Self::Text(call, unit)))
    }
}
