//! The evaluator. It allocates nothing, and stops when its stack or its fuel runs out.

use super::{BytecodeOperation, ContainerCursor, Operations, TextSource};
use crate::target::read_bits;
use crate::{NoValue, Target};

const STACK_CELLS: usize = 64;

/// Spent by backward jumps, container steps and bytes of text.
const FUEL: u32 = 1 << 24;
const FUEL_PER_LOOP: u32 = 1 << 12;

struct BytecodeMachine<'a, T: ?Sized> {
    target: &'a T,
    stack: [u128; STACK_CELLS],
    height: usize,
    fuel: u32,
}

#[inline]
pub fn run<T: Target + ?Sized>(code: &Operations, target: &T) -> Result<u128, NoValue> {
    let mut machine = BytecodeMachine { target, stack: [0; STACK_CELLS], height: 0, fuel: FUEL };
    machine.execute(code, 0)?;
    Ok(machine.pop().unwrap_or(0))
}

impl<T: Target + ?Sized> BytecodeMachine<'_, T> {
    fn push(&mut self, value: u128) -> Result<(), NoValue> {
        *self.stack.get_mut(self.height).ok_or(NoValue::TooMuchWork)? = value;
        self.height += 1;
        Ok(())
    }

    fn pop(&mut self) -> Result<u128, NoValue> {
        self.height = self.height.checked_sub(1).ok_or(NoValue::Damaged)?;
        Ok(self.stack[self.height])
    }

    fn top<const N: usize>(&mut self) -> Result<&mut [u128; N], NoValue> {
        self.stack[..self.height].last_chunk_mut().ok_or(NoValue::Damaged)
    }

    /// In the order in which they were pushed.
    fn pop_words<const N: usize>(&mut self) -> Result<[u64; N], NoValue> {
        let words = self.top::<N>()?.map(|cell| cell as u64);
        self.height -= N;
        Ok(words)
    }

    fn spend(&mut self, amount: u32) -> Result<(), NoValue> {
        self.fuel = self.fuel.checked_sub(amount).ok_or(NoValue::TooMuchWork)?;
        Ok(())
    }

    fn execute(&mut self, code: &Operations, candidate: u64) -> Result<(), NoValue> {
        let mut next = 0;
        while let Some(op) = code.0.get(next) {
            next += 1;
            let distance = match *op {
                BytecodeOperation::Jump(distance) => distance,
                BytecodeOperation::JumpIf(distance) if self.pop()? != 0 => distance,
                BytecodeOperation::JumpIf(_) => continue,
                _ => {
                    self.step(op, candidate)?;
                    continue;
                }
            };
            if distance < 0 {
                self.spend(FUEL_PER_LOOP)?;
            }
            next = next.checked_add_signed(distance as isize).ok_or(NoValue::Damaged)?;
        }
        Ok(())
    }

    #[inline]
    fn step(&mut self, op: &BytecodeOperation, candidate: u64) -> Result<(), NoValue> {
        let target = self.target;
        let result = match op {
            BytecodeOperation::Constant(value) => *value,
            BytecodeOperation::Register(register) => {
                target.register(*register).ok_or(NoValue::OptimizedOut)?
            }
            BytecodeOperation::RegisterOnEntry(register) => {
                target.register_on_entry(*register).ok_or(NoValue::OptimizedOut)?
            }
            BytecodeOperation::Offset(distance) => {
                (self.pop()? as u64).wrapping_add(*distance).into()
            }
            BytecodeOperation::Load(size) => read_bits(target, self.pop()? as u64, *size)?,
            BytecodeOperation::Pick(depth) => {
                self.stack
                    [self.height.checked_sub(usize::from(*depth) + 1).ok_or(NoValue::Damaged)?]
            }
            BytecodeOperation::Drop => return self.pop().map(drop),
            BytecodeOperation::Swap => return self.top::<2>().map(|cells| cells.swap(0, 1)),
            BytecodeOperation::Rotate => return self.top::<3>().map(|cells| cells.rotate_right(1)),
            BytecodeOperation::Unary(operator, numeric) => numeric.unary(*operator, self.pop()?),
            BytecodeOperation::Binary(operator, numeric) => {
                let right = self.pop()?;
                numeric.binary(*operator, self.pop()?, right)?
            }
            BytecodeOperation::Compare(comparison, numeric) => {
                let right = self.pop()?;
                numeric.compare(*comparison, self.pop()?, right).into()
            }
            BytecodeOperation::Convert { from, to } => from.convert(*to, self.pop()?),
            BytecodeOperation::Jump(_) | BytecodeOperation::JumpIf(_) => return Ok(()),
            BytecodeOperation::Fail(fault) => return Err(*fault),
            BytecodeOperation::Require(fault) => {
                return if self.pop()? == 0 { Err(*fault) } else { Ok(()) };
            }
            BytecodeOperation::CheckIndex => {
                let [index, length] = self.pop_words()?;
                checked_index(index, length)?.into()
            }
            BytecodeOperation::ThreadLocal(storage) => {
                storage.block(target)?.wrapping_add(self.pop()? as u64).into()
            }
            BytecodeOperation::CompareText(sources) => self.compare_text(sources)?,
            BytecodeOperation::Nth(layout) => {
                let [index] = self.pop_words()?;
                let words = self.pop_words()?;
                let mut cursor = ContainerCursor::new(layout, words);
                cursor.skip(target, checked_index(index, words[1])?)?;
                cursor.next(target)?.ok_or(NoValue::Damaged)?.value.into()
            }
            BytecodeOperation::Find(search) => {
                let cursor = ContainerCursor::new(&search.0, self.pop_words()?);
                self.find(cursor, &search.1)?.into()
            }
            BytecodeOperation::Candidate => candidate.into(),
        };
        self.push(result)
    }

    fn find(
        &mut self,
        mut cursor: ContainerCursor<'_>,
        matches: &Operations,
    ) -> Result<u64, NoValue> {
        while let Some(entry) = cursor.next(self.target)? {
            self.spend(1)?;
            self.execute(matches, entry.key)?;
            if self.pop()? != 0 {
                return Ok(entry.value);
            }
        }
        Err(NoValue::NoSuchKey)
    }

    fn pop_text(&mut self, source: &TextSource) -> Result<[u64; 2], NoValue> {
        if let TextSource::Literal(_) = source { Ok([0, 0]) } else { self.pop_words() }
    }

    fn text_byte(
        &self,
        source: &TextSource,
        words: [u64; 2],
        at: u64,
    ) -> Result<Option<u8>, NoValue> {
        let [address, length] = words;
        let read = || Ok(read_bits(self.target, address.wrapping_add(at), 1)? as u8);
        Ok(match source {
            TextSource::Literal(bytes) => bytes.get(at as usize).copied(),
            _ if at >= length => None,
            TextSource::Counted => Some(read()?),
            TextSource::Terminated => Some(read()?).filter(|&byte| byte != 0),
        })
    }

    fn compare_text(&mut self, [left, right]: &[TextSource; 2]) -> Result<u128, NoValue> {
        let right_words = self.pop_text(right)?;
        let left_words = self.pop_text(left)?;
        // A null C string comes before every text, so `name == "x"` needs no `name &&` first.
        let is_null =
            |source, [address, _]: [u64; 2]| source == &TextSource::Terminated && address == 0;
        let nulls = (is_null(left, left_words), is_null(right, right_words));
        if nulls.0 || nulls.1 {
            return Ok(nulls.1.cmp(&nulls.0) as i128 as u128);
        }
        let mut at = 0;
        loop {
            self.spend(1)?;
            let bytes =
                (self.text_byte(left, left_words, at)?, self.text_byte(right, right_words, at)?);
            if bytes.0 != bytes.1 || bytes.0.is_none() {
                return Ok(bytes.0.cmp(&bytes.1) as i128 as u128);
            }
            at += 1;
        }
    }
}

fn checked_index(index: u64, length: u64) -> Result<u64, NoValue> {
    if index < length {
        Ok(index)
    } else {
        Err(NoValue::OutOfBounds { index: index as i64, length })
    }
}
