//! The functions that make the standard libraries write the output that they have buffered.

use crate::{Address, Program, Symbol};

#[derive(Debug, Clone, Copy)]
pub struct OutputFlusher {
    pub entry: Address,
    pub argument: FlusherArgument,
}

#[derive(Debug, Clone, Copy)]
pub enum FlusherArgument {
    Word(u64),
    /// The address of a pointer to a byte that is 1: a Rust closure that has not run yet.
    RustClosure,
}

impl Program {
    /// Those that the program has, in the order in which to call them.
    pub fn output_flushers(&self) -> Vec<OutputFlusher> {
        let find = |is_meant: &dyn Fn(&str) -> bool, argument| {
            self.modules().iter().find_map(|loaded| {
                let is_meant = |symbol: &&Symbol| is_meant(symbol.linkage_name());
                let symbol = loaded.module.function_symbols().iter().find(is_meant)?;
                Some(OutputFlusher { entry: loaded.bias.to_runtime(symbol.address), argument })
            })
        };
        let cout = self.exported_data("_ZSt4cout").and_then(|(loaded, symbol)| {
            let stream = FlusherArgument::Word(loaded.bias.to_runtime(symbol.address).0);
            find(&|name| name == "_ZNSo5flushEv", stream)
        });
        // What `std::rt::cleanup` does once. Nothing else that flushes is in every program.
        let is_rusts = |name: &str| {
            name.starts_with("_RNC") && name.contains("9call_once") && name.contains("2rt7cleanup")
        };
        let stdio =
            find(&|name| matches!(name, "fflush" | "_IO_flush_all"), FlusherArgument::Word(0));
        [cout, stdio, find(&is_rusts, FlusherArgument::RustClosure)].into_iter().flatten().collect()
    }
}
