//! Whether code was optimised, which no compiler states in a way that can be relied on.

use gimli::{Operation, constants as dw};

use super::DwarfBytes;
use super::die::Die;

const VARIABLES_SAMPLED: u32 = 2000;
const FRAMES_PER_REGISTER: u32 = 50;

impl<'a> Die<'a> {
    /// For a function. Unoptimised code keeps its variables in frames, and hardly any in a register.
    pub fn is_optimised(&self) -> bool {
        let unit = self.unit.info.unit(self.unit.index);
        let describes_calls = [dw::DW_AT_call_all_calls, dw::DW_AT_GNU_all_call_sites];
        !unit.made_by_gcc && describes_calls.iter().any(|&flag| self.has(flag))
            || *unit.is_optimised.get_or_init(|| self.keeps_variables_in_frames() != Some(true))
    }

    /// For a function. It shows that this one is not optimised, whatever the rest of its unit suggests.
    pub fn has_only_frame_variables(&self) -> bool {
        let is_in_frame = |variable: &Die<'a>| {
            let expression = variable.attribute(dw::DW_AT_location)?.exprloc_value()?;
            let first = expression.operations(self.unit.unit.encoding()).next().ok()??;
            Some(matches!(first, Operation::FrameOffset { .. }))
        };
        let variables = self.descendants(&[dw::DW_TAG_formal_parameter, dw::DW_TAG_variable]);
        variables.iter().all(|it| is_in_frame(it) == Some(true))
    }

    /// By the first variables of the unit.
    fn keeps_variables_in_frames(&self) -> Option<bool> {
        let (dwarf, unit) = (&self.unit.dwarf, &self.unit.unit);
        let first = |expression: gimli::Expression<DwarfBytes<'a>>| {
            expression.operations(unit.encoding()).next().ok().flatten()
        };
        let is_register =
            |expression| matches!(first(expression), Some(Operation::Register { .. }));
        let (mut entries, mut in_frames, mut in_registers) = (unit.entries(), 0, 0);
        while in_frames + in_registers < VARIABLES_SAMPLED
            && let Some(entry) = entries.next_dfs().ok()?
        {
            let Some(location) = entry.attr(dw::DW_AT_location) else { continue };
            if let Some(expression) = location.exprloc_value() {
                in_frames +=
                    u32::from(matches!(first(expression), Some(Operation::FrameOffset { .. })));
                in_registers += u32::from(is_register(expression));
            } else if let Some(list) = dwarf.attr_locations(unit, location.value()).ok()? {
                in_registers +=
                    u32::from(list.map_while(Result::ok).any(|it| is_register(it.data)));
            }
        }
        Some(in_frames > in_registers * FRAMES_PER_REGISTER)
    }
}
