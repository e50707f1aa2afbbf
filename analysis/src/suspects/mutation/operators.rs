//! The mutations of one instruction. The number with each is its plausibility.

use iced_x86::{ConditionCode, FlowControl, Instruction, Mnemonic, OpKind, Register as Named};
use ttd_replayer::machine::{Alteration, Computation, Repetition};
use ttd_trace_format::{Address, Register};

use super::relation::{Relation, Test};
use super::variables::StackVariable;
use super::{Change, Code, Decoded, Mutation};

/// The next term of a condition is looked for within this many instructions.
const LONGEST_TERM: usize = 24;
const LONGEST_DIVISION: usize = 14;
const MOST_OTHER_VARIABLES: usize = 8;
/// A larger constant is likelier the compiler's, such as the reciprocal of a divisor.
const LARGEST_CONSTANT: u64 = 1 << 24;
const ARGUMENTS: [Named; 4] = [Named::RDI, Named::RSI, Named::RDX, Named::RCX];
/// `xor eax, eax`, and `mov eax, 1`.
const RESULTS: [&[u8]; 2] = [&[0x31, 0xc0], &[0xb8, 1, 0, 0, 0]];

pub struct Mutator<'a> {
    pub code: Code<'a>,
    /// The instructions of its block, and which of them is mutated.
    pub block: &'a [Decoded<'a>],
    pub index: usize,
    pub variables: &'a [StackVariable],
    /// For a conditional branch, whether it was ever not taken, and ever taken.
    pub ways: [bool; 2],
    /// Whether something jumps to the next instruction.
    pub is_before_join: bool,
    pub found: Vec<Mutation>,
}

/// The source's sign for what an instruction computes.
fn operator_of(instruction: &Instruction) -> Option<&'static str> {
    use Mnemonic::*;
    Some(match instruction.mnemonic() {
        Add | Inc | Addsd | Addss | Vaddsd | Vaddss => "+",
        Sub | Dec | Subsd | Subss | Vsubsd | Vsubss => "-",
        Imul | Mulsd | Mulss | Vmulsd | Vmulss => "*",
        Divsd | Divss | Vdivsd | Vdivss => "/",
        And => "&",
        Or => "|",
        Xor => "^",
        Shl => "<<",
        Shr | Sar => ">>",
        _ => return None,
    })
}

/// How plausibly one operator was written for another.
fn confusion(old: &str, new: &str) -> f64 {
    match (old.min(new), old.max(new)) {
        ("+", "-") => 0.7,
        ("&", "|") | ("<<", ">>") | ("*", "/") => 0.5,
        ("*", "+" | "-") | ("^", "|") | ("&", "^") => 0.25,
        ("+" | "-", "/") => 0.1,
        _ => 0.0,
    }
}

/// The constants that may have been meant.
fn other_constants(old: i64) -> Vec<(i64, f64)> {
    let near = (1..=10).map(|by| (by, if by == 1 { 0.8 } else { 0.3 / by as f64 }));
    let near = near.flat_map(|(by, it)| [(old + by, it), (old - by, it)]);
    let is_mask = old > 2 && old & (old + 1) == 0;
    let wider = (2 * old + 1, if is_mask { 0.3 } else { 0.02 });
    let scaled = [wider, (0, 0.3), (1, 0.15), (2 * old, 0.2), (old / 2, 0.2), (-old, 0.1)];
    let mut all: Vec<(i64, f64)> =
        Vec::from_iter(near.chain(scaled).chain([(10 * old, 0.03), (old / 10, 0.03)]));
    all.sort_by(|a, b| a.0.cmp(&b.0).then(b.1.total_cmp(&a.1)));
    all.dedup_by_key(|it| it.0);
    all.retain(|it| it.0 != old);
    all
}

/// A general register that an alteration can set, with its size.
fn settable(register: Named) -> Option<(Register, u8)> {
    let is_high = [Named::AH, Named::BH, Named::CH, Named::DH].contains(&register);
    let whole = Some(register.full_register()).filter(|_| register.is_gpr() && !is_high)?;
    (whole != Named::RSP).then(|| (Register(whole.number() as u8), register.size() as u8))
}

fn set((register, size): (Register, u8), value: Computation) -> Alteration {
    Alteration::Set { register, size, value }
}

impl<'a> Mutator<'a> {
    pub fn mutate(mut self) -> Vec<Mutation> {
        let instruction = self.this().instruction;
        if instruction.op0_register() == Named::RSP {
        } else if instruction.condition_code() != ConditionCode::None {
            self.conditions();
        } else if matches!(
            instruction.flow_control(),
            FlowControl::Call | FlowControl::IndirectCall
        ) {
            self.calls();
        } else if instruction.flow_control() == FlowControl::Next
            && !instruction.is_stack_instruction()
        {
            self.constants();
            self.arithmetic();
            if self.is_step_of_division() {
                let as_step = |it: &mut Mutation| {
                    (it.change, it.plausibility) = (Change::StepOfDivision, it.plausibility / 8.0)
                };
                self.found.iter_mut().for_each(as_step);
            }
            self.memory();
        }
        self.found
    }

    fn this(&self) -> &'a Decoded<'a> {
        &self.block[self.index]
    }

    fn column_of(&self, decoded: &Decoded<'_>) -> u16 {
        let table = self.code.0.binary.portable_module().map(|module| module.line_table());
        table
            .and_then(|it| it.row_at(self.code.0.to_file(decoded.address())))
            .map_or(0, |it| it.column)
    }

    fn add_all(
        &mut self,
        change: Change,
        plausibility: f64,
        writes: Vec<Alteration>,
        repetition: Option<Repetition>,
    ) {
        let is_test = self.this().instruction.condition_code() != ConditionCode::None;
        let column = self.column_of(self.flag_setter().filter(|_| is_test).unwrap_or(self.this()));
        self.found.push(Mutation { change, plausibility, column, alterations: writes, repetition });
    }

    fn add(&mut self, change: Change, plausibility: f64, write: Option<Alteration>) {
        if let Some(write) = write.filter(|_| plausibility > 0.0) {
            self.add_all(change, plausibility, vec![write], None);
        }
    }

    fn add_repeated(
        &mut self,
        change: Change,
        plausibility: f64,
        address: Address,
        alterations: Vec<Alteration>,
    ) {
        if address == self.this().address() || !self.is_before_join {
            self.add_all(
                change,
                plausibility,
                Vec::new(),
                Some(Repetition { address, alterations }),
            );
        }
    }

    fn flag_setter(&self) -> Option<&'a Decoded<'a>> {
        self.block[..self.index].iter().rfind(|it| it.instruction.rflags_modified() != 0)
    }

    /// What the flags that it uses compare, if that is known: perhaps with a constant.
    fn compared_constant(&self) -> Option<Option<i64>> {
        use Mnemonic::*;
        let setter = self.flag_setter()?;
        let instruction = &setter.instruction;
        match instruction.mnemonic() {
            Cmp => Some(setter.immediate()),
            Comisd | Comiss | Ucomisd | Ucomiss | Vcomisd | Vcomiss | Vucomisd | Vucomiss => {
                Some(None)
            }
            // Clang compares by subtracting.
            Sub => Some(setter.immediate()),
            Test if instruction.op1_kind() == OpKind::Register
                && instruction.op0_register() == instruction.op1_register() =>
            {
                Some(Some(0))
            }
            _ => None,
        }
    }

    fn conditions(&mut self) {
        let this = self.this();
        let condition = Relation::of_condition(this.instruction.condition_code());
        let test = condition
            .zip(self.compared_constant())
            .map(|(it, constant)| Test { relation: it.0, constant });
        if this.is_conditional_branch() {
            for (is_taken, write) in [(false, this.replaced_by(&[])), (true, this.always_taken())] {
                let write = write.filter(|_| self.ways[usize::from(!is_taken)]);
                self.add(Change::Forced { test, is_taken }, 0.6, write);
            }
            self.logic();
        }
        let Some((relation, is_unsigned)) = condition else { return };
        let setter = self.flag_setter().filter(|it| it.immediate().is_some() && test.is_some());
        let is_float = self.flag_setter().is_some_and(|it| it.instruction.op0_register().is_xmm());
        let mut seen = vec![relation];
        for (sibling, write) in this.siblings() {
            let Some((new, is_new_unsigned)) = Relation::of_condition(sibling.condition_code())
            else {
                continue;
            };
            let uses_sign = |it: &Instruction| {
                matches!(it.condition_code(), ConditionCode::s | ConditionCode::ns)
            };
            let is_alike = !new.is_order()
                || is_new_unsigned == (is_unsigned || is_float)
                    && (!uses_sign(&sibling) || uses_sign(&this.instruction));
            if !is_alike || seen.contains(&new) {
                continue;
            }
            seen.push(new);
            let plausibility = match () {
                _ if new == relation.negated() => 0.7,
                _ if new == relation.with_other_boundary() => 1.0,
                _ if !relation.is_order()
                    && setter.is_none()
                    && test.is_some_and(|it| it.constant.is_some()) =>
                {
                    0.1
                }
                _ => 0.3,
            };
            match test {
                Some(old) => self.add(
                    Change::Comparison { old, new: Test { relation: new, ..old } },
                    plausibility,
                    Some(write),
                ),
                None if new == relation.negated() => {
                    self.add(Change::Negation, plausibility, Some(write))
                }
                None => {}
            }
        }
        let Some((setter, old)) = setter.zip(test) else { return };
        let same = old
            .spellings()
            .skip(1)
            .map(|it| Test { relation: it.relation, ..old })
            .flat_map(Test::spellings)
            .last();
        for (constant, plausibility) in old
            .constant
            .filter(|it| it.unsigned_abs() <= LARGEST_CONSTANT)
            .into_iter()
            .flat_map(other_constants)
        {
            let new = Test { constant: Some(constant), ..old };
            // `x < 10` is compiled as `x <= 9`, so the other neighbour is the source's other boundary.
            let is_boundary =
                relation.is_order() && old.constant.map(|it| it.abs_diff(constant)) == Some(1);
            let plausibility = if is_boundary { 1.0 } else { plausibility };
            // One of the neighbouring constants does what the other boundary does.
            let write = setter.with_immediate(constant).filter(|_| Some(new) != same);
            self.add(Change::Comparison { old, new }, plausibility, write);
        }
    }

    /// In `a && b`, the branch on `a` leads to that on `b`, or to where that one may lead too.
    fn logic(&mut self) {
        let (this, code) = (self.this(), self.code);
        let exits = |branch: &Decoded<'_>| {
            [branch.next(), branch.branch_target()].map(|it| code.past_jumps(it))
        };
        let ours = exits(this);
        for way in [0, 1] {
            let is_straight = |it: &Decoded<'_>| {
                matches!(
                    it.instruction.flow_control(),
                    FlowControl::Next | FlowControl::Call | FlowControl::IndirectCall
                )
            };
            let next = code.from(ours[way]).take(LONGEST_TERM).find(|it| !is_straight(it));
            let Some(theirs) = next.filter(Decoded::is_conditional_branch).as_ref().map(exits)
            else {
                continue;
            };
            let Some(shared) = theirs.iter().position(|it| *it == ours[1 - way]) else { continue };
            let other = theirs[1 - shared];
            let writes = match way {
                0 => vec![this.with_target(other, true)],
                _ => {
                    let jump = code.at(this.next()).filter(|it| it.jump_target().is_some());
                    vec![
                        this.with_target(other, false),
                        jump.and_then(|it| it.with_target(ours[1], false)),
                    ]
                }
            };
            if let Some(writes) = writes.into_iter().collect() {
                self.add_all(Change::Logic, 0.8, writes, None);
            }
        }
    }

    fn calls(&mut self) {
        let (this, callee) = (self.this(), self.code.callee(self.this()));
        self.add(
            Change::SkippedCall { callee: callee.clone(), result: None },
            0.4,
            this.replaced_by(&[]),
        );
        for (result, code) in (0..).zip(RESULTS) {
            let change = Change::SkippedCall { callee: callee.clone(), result: Some(result) };
            self.add(change, 0.1, this.replaced_by(code));
        }
        let is_given = |argument: &&Named| {
            self.block[..self.index]
                .iter()
                .any(|it| it.instruction.op0_register().full_register() == **argument)
        };
        let given =
            Vec::from_iter(ARGUMENTS.iter().take_while(is_given).filter_map(|it| settable(*it)));
        for (second, &right) in given.iter().enumerate() {
            for (first, &left) in given[..second].iter().enumerate() {
                let change = Change::SwappedArguments { callee: callee.clone() };
                let swap = vec![
                    set(left, Computation::Sum(right.0, 0)),
                    set(right, Computation::Sum(left.0, 0)),
                ];
                self.add_repeated(
                    change,
                    if first + 1 == second { 0.2 } else { 0.08 },
                    this.address(),
                    swap,
                );
            }
        }
    }

    fn constants(&mut self) {
        let (this, instruction) = (self.this(), &self.this().instruction);
        let is_offset = instruction.mnemonic() == Mnemonic::Lea
            && !self.is_on_stack()
            && !instruction.is_ip_rel_memory_operand();
        let is_zeroing = instruction.mnemonic() == Mnemonic::Xor
            && instruction.op1_register() == instruction.op0_register();
        let (old, operator) = match this.immediate() {
            // The constant of a comparison changes with its condition.
            _ if instruction.mnemonic() == Mnemonic::Cmp => return,
            Some(old) => (old, operator_of(instruction)),
            None if is_offset => (this.displacement(), Some("+")),
            None => {
                if let Some(register) = settable(instruction.op0_register()).filter(|_| is_zeroing)
                {
                    let one = vec![set(register, Computation::Constant(1))];
                    self.add_repeated(
                        Change::Constant { old: 0, new: 1, operator: None },
                        0.5,
                        this.next(),
                        one,
                    );
                }
                return;
            }
        };
        for (new, plausibility) in Some(old)
            .filter(|it| it.unsigned_abs() <= LARGEST_CONSTANT)
            .into_iter()
            .flat_map(other_constants)
        {
            let write =
                if is_offset { this.with_displacement(new) } else { this.with_immediate(new) };
            let is_sign = operator == Some("+") && new == -old;
            let change = if is_sign {
                Change::Operator {
                    old: if old < 0 { "-" } else { "+" },
                    new: if old < 0 { "+" } else { "-" },
                }
            } else {
                Change::Constant { old, new, operator }
            };
            // An `add` gets its other sign as a `sub`.
            let write =
                write.filter(|_| is_offset || !is_sign && (operator != Some("-") || new != -old));
            self.add(change, if is_sign { 0.7 } else { plausibility }, write);
        }
    }

    fn arithmetic(&mut self) {
        let (this, instruction) = (self.this(), &self.this().instruction);
        let result = settable(instruction.op0_register());
        let compute = |mutator: &mut Self, old, new, value| {
            let Some((result, skip)) = result.zip(this.replaced_by(&[])) else { return };
            let repetition =
                Repetition { address: this.address(), alterations: vec![set(result, value)] };
            mutator.add_all(
                Change::Operator { old, new },
                confusion(old, new),
                vec![skip],
                Some(repetition),
            );
        };
        let register = |named| settable(named).map(|it| it.0);
        match instruction.mnemonic() {
            Mnemonic::Lea if this.displacement() == 0 && instruction.memory_index_scale() == 1 => {
                if let Some((a, b)) =
                    register(instruction.memory_base()).zip(register(instruction.memory_index()))
                {
                    compute(self, "+", "-", Computation::Difference(a, b));
                    compute(self, "+", "-", Computation::Difference(b, a));
                    compute(self, "+", "*", Computation::Product(a, b));
                }
            }
            Mnemonic::Div | Mnemonic::Idiv => {
                let [rax, rdx] = [Register(0), Register(2)];
                let swap = vec![
                    set((rax, 8), Computation::Sum(rdx, 0)),
                    set((rdx, 8), Computation::Sum(rax, 0)),
                ];
                self.add_repeated(Change::Operator { old: "/", new: "%" }, 0.4, this.next(), swap);
            }
            Mnemonic::Neg => {
                self.add(Change::Operator { old: "-", new: "+" }, 0.5, this.replaced_by(&[]))
            }
            Mnemonic::Not => {
                self.add(Change::Operator { old: "~", new: "" }, 0.4, this.replaced_by(&[]))
            }
            _ => {}
        }
        let is_on_itself = instruction.op0_kind() == OpKind::Register
            && instruction.op0_register() == instruction.op1_register();
        let Some(old) = operator_of(instruction).filter(|_| !is_on_itself) else { return };
        for (sibling, write) in this.siblings() {
            if let Some(new) = operator_of(&sibling) {
                self.add(Change::Operator { old, new }, confusion(old, new), Some(write));
            }
        }
        match (old, result.zip(register(instruction.op1_register())), this.immediate()) {
            ("+", Some(((a, _), b)), None) => {
                // The compiler may have put the operands of a sum in either order.
                compute(self, "+", "-", Computation::Difference(b, a));
                compute(self, "+", "*", Computation::Product(a, b));
            }
            ("-", Some(((a, _), b)), None) => compute(self, "-", "*", Computation::Product(a, b)),
            ("*", Some((_, b)), Some(constant)) => {
                compute(self, "*", "+", Computation::Sum(b, constant))
            }
            _ => {}
        }
    }

    /// `x / 400` is a product with a reciprocal and some shifts, and `x % 400` takes 400 times that
    /// from `x`. Changing one of those steps is not the same as changing the 400.
    fn is_step_of_division(&self) -> bool {
        let earlier = self.block[..=self.index].iter().rev().take(LONGEST_DIVISION);
        let mut in_registers =
            earlier.take_while(|it| it.instruction.op0_kind() == OpKind::Register);
        in_registers.any(|it| {
            let has_reciprocal =
                it.immediate().is_some_and(|it| it.unsigned_abs() > LARGEST_CONSTANT);
            has_reciprocal && matches!(it.instruction.mnemonic(), Mnemonic::Imul | Mnemonic::Mov)
        })
    }

    fn is_on_stack(&self) -> bool {
        [Named::RBP, Named::RSP].contains(&self.this().instruction.memory_base())
    }

    fn memory(&mut self) {
        use Mnemonic::*;
        let (this, instruction) = (self.this(), &self.this().instruction);
        let size = instruction.memory_size().size() as i64;
        if !this.has_memory_operand() || size == 0 || instruction.mnemonic() == Nop {
            return;
        }
        let mut alike = Vec::from_iter(self.variables.iter().filter(|it| it.fits(this)));
        let own = alike.extract_if(.., |it| it.displacement == this.displacement()).last();
        let variable = own.map(|it| it.name.clone());
        let is_store = instruction.op0_kind() == OpKind::Memory
            && !matches!(instruction.mnemonic(), Cmp | Test | Div | Idiv | Mul | Imul);
        // The rest of the stack holds the compiler's temporaries, and the fields of local objects.
        let weight = if self.is_on_stack() && own.is_none() { 0.25 } else { 1.0 };
        if is_store {
            self.add(
                Change::SkippedStore { variable: variable.clone() },
                0.4 * weight,
                this.replaced_by(&[]),
            );
        }
        // Rust reads a copy of a variable, and debug info knows only the original.
        if own.is_some() || self.is_on_stack() && !is_store {
            alike.sort_by_key(|it| it.displacement.abs_diff(this.displacement()));
            for other in alike.into_iter().take(MOST_OTHER_VARIABLES) {
                let change =
                    Change::OtherVariable { old: variable.clone(), new: other.name.clone() };
                let plausibility = weight * if is_store { 0.06 } else { 0.15 };
                self.add(change, plausibility, this.with_displacement(other.displacement));
            }
        } else if !self.is_on_stack() && instruction.segment_prefix() == Named::None {
            for distance in (1..=4).flat_map(|fields| [fields * size, -fields * size]) {
                let plausibility = 0.1 * size as f64 / distance.abs() as f64;
                self.add(
                    Change::OtherField { distance },
                    plausibility,
                    this.with_displacement(this.displacement() + distance),
                );
            }
        }
        let is_move = matches!(instruction.mnemonic(), Mov | Movzx | Movsx | Movsxd);
        let moved = settable(instruction.op_register(u32::from(is_store)));
        let Some(register) =
            moved.filter(|_| is_move && instruction.segment_prefix() == Named::None)
        else {
            return;
        };
        for amount in [1, -1] {
            let change =
                Change::Adjusted { variable: variable.clone(), amount, is_stored: is_store };
            let address = if is_store { this.address() } else { this.next() };
            // Most values of eight bytes are pointers.
            let plausibility = weight * if size == 8 { 0.07 } else { 0.12 };
            self.add_repeated(
                change,
                plausibility,
                address,
                vec![set(register, Computation::Sum(register.0, amount))],
            );
        }
    }
}
