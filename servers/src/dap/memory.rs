//! Memory and machine code, of the process that moved last.

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde_json::{Value, json};
use ttd_debugger::moment::code;
use ttd_text::Untrusted;
use ttd_trace_format::{Address, PAGE_SIZE, Span};

use super::Adapter;
use super::sources::SourceLine;

const MOST_BYTES: u64 = 16 << 20;
const MOST_INSTRUCTIONS: u64 = 20_000;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ReadArguments {
    memory_reference: String,
    offset: Option<i64>,
    count: u64,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct DisassembleArguments {
    memory_reference: String,
    offset: Option<i64>,
    instruction_offset: Option<i64>,
    instruction_count: u64,
}

pub fn address_of(reference: &str, offset: Option<i64>) -> Result<Address> {
    let number = reference
        .strip_prefix("0x")
        .map_or_else(|| reference.parse(), |it| u64::from_str_radix(it, 16));
    let address = number.ok().and_then(|it| it.checked_add_signed(offset.unwrap_or(0)));
    address.map(Address).with_context(|| format!("`{reference}` is not an address"))
}

impl Adapter {
    pub(super) fn read_memory(
        &mut self,
        ReadArguments { memory_reference, offset, count }: ReadArguments,
    ) -> Result<Value> {
        let (start, cursor) = (address_of(&memory_reference, offset)?, self.frame(None)?.cursor);
        let (span, (launched, client)) =
            (Span::new(start, count.min(MOST_BYTES).min(u64::MAX - start.0)), self.run()?);
        let bytes = launched.processes.ask(
            client,
            cursor.position.image,
            "Reading memory",
            move |session, _| cursor.restore(session).and_then(|()| session.snapshot().read(span)),
        )?;
        // The next page may be readable again.
        let unreadable = (span.length - bytes.len() as u64)
            .min(PAGE_SIZE - (start.0 + bytes.len() as u64) % PAGE_SIZE);
        Ok(
            json!({"address": start.to_string(), "data": data_encoding::BASE64.encode(&bytes), "unreadableBytes": unreadable}),
        )
    }

    /// The answer must have exactly as many as were asked for, so what is not known is filled in.
    pub(super) fn disassemble(&mut self, arguments: DisassembleArguments) -> Result<Value> {
        let (origin, skipped) = (
            address_of(&arguments.memory_reference, arguments.offset)?,
            arguments.instruction_offset.unwrap_or(0),
        );
        let reach = skipped.unsigned_abs().saturating_add(arguments.instruction_count);
        ensure!(
            reach <= MOST_INSTRUCTIONS,
            "at most {MOST_INSTRUCTIONS} instructions are listed at once"
        );
        let wanted = skipped..skipped + arguments.instruction_count as i64;
        let counts = [wanted.start.min(0), wanted.end.max(0)].map(|it| it.unsigned_abs() as usize);
        let (cursor, (launched, client)) = (self.frame(None)?.cursor, self.run()?);
        let (earlier, listed) = launched.processes.ask(
            client,
            cursor.position.image,
            "Disassembling",
            move |session, _| {
                cursor.restore(session)?;
                let (before, after) = (
                    code::before(session, origin, counts[0])?,
                    code::from(session, origin, counts[1])?,
                );
                let earlier = before.len() as i64;
                let listed = before.into_iter().chain(after).map(|it| {
                    let line = it.line.clone().map(|(file, line)| SourceLine {
                        text: session.source_at(it.address, &file),
                        file,
                        line,
                    });
                    let starts = session
                        .snapshot()
                        .program()
                        .symbol_at(it.address)
                        .filter(|(_, offset)| *offset == 0);
                    (starts.map(|(symbol, _)| Untrusted::from(symbol.name()).to_string()), line, it)
                });
                Ok((earlier, Vec::from_iter(listed)))
            },
        )?;
        let instructions = wanted.map(|number| {
            let index = number + earlier;
            let nearest = index.clamp(0, (listed.len() as i64 - 1).max(0));
            let Some((symbol, line, it)) = listed.get(nearest as usize).filter(|_| nearest == index) else {
                let from = listed.get(nearest as usize).map_or(origin, |(.., it)| it.address);
                let address = Address(from.0.wrapping_add_signed(index - nearest));
                return json!({"address": address.to_string(), "instruction": "??", "presentationHint": "invalid"});
            };
            let place = line.as_ref().and_then(|line| launched.sources.place(client, line)).unwrap_or_default();
            let comment = it.comment.as_ref().map(|name| format!("  ; {}", Untrusted::from(name))).unwrap_or_default();
            json!({
                "address": it.address.to_string(),
                "instruction": format!("{}{comment}", it.text),
                "symbol": symbol,
                "location": place["source"],
                "line": place["line"],
            })
        });
        Ok(json!({"instructions": Vec::from_iter(instructions)}))
    }
}
