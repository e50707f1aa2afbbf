//! Whether code was optimised, which no compiler states in a way that can be relied on.

use gimli::{Operation, constants as dw};

use super::Slice;
use super::die::Die;

impl Die<'_> {
    /// For a function. Unoptimised code keeps variables in its frame, and none in a register.
    pub fn is_optimised(&self) -> bool {
        let unit = self.unit.info.unit(self.unit.index);
        let describes_calls = [dw::DW_AT_call_all_calls, dw::DW_AT_GNU_all_call_sites];
        !unit.made_by_gcc && describes_calls.iter().any(|&flag| self.has(flag))
            || *unit.is_optimised.get_or_init(|| self.keeps_variables_in_frames() != Some(true))
    }

    fn keeps_variables_in_frames(&self) -> Option<bool> {
        let (dwarf, unit) = (&self.unit.dwarf, &self.unit.unit);
        let operations = |expression: gimli::Expression<Slice<'_>>| {
            let mut kinds = expression.operations(unit.encoding()).map_while(Result::ok);
            let is_in_frame = matches!(kinds.clone().next(), Some(Operation::FrameOffset { .. }));
            let is_value = |it| matches!(it, Operation::Register { .. } | Operation::StackValue);
            (!kinds.any(is_value)).then_some(is_in_frame)
        };
        let (mut entries, mut uses_frames) = (unit.entries(), false);
        while let Some(entry) = entries.next_dfs().ok()? {
            let Some(location) = entry.attr(dw::DW_AT_location) else { continue };
            if let Some(expression) = location.exprloc_value() {
                uses_frames |= operations(expression)?;
            } else if let Some(list) = dwarf.attr_locations(unit, location.value()).ok()? {
                for item in list.map_while(Result::ok) {
                    operations(item.data)?;
                }
            }
        }
        Some(uses_frames)
    }
}
