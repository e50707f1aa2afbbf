//! The one place where the window's text is made harmless, so that a view may draw a trace's text as
//! it is. Control characters become escapes in all that is drawn, copied or made the title.

use egui::text::LayoutJob;
use egui::{Context, FullOutput, OutputCommand, Plugin, Shape, Ui, ViewportCommand};
use ttd_text::{Untrusted, is_dangerous, printable_page};

pub struct Escaping;

impl Plugin for Escaping {
    fn debug_name(&self) -> &'static str {
        "escaping"
    }

    fn on_end_pass(&mut self, ui: &mut Ui) {
        let context = ui.ctx();
        for layer in context.memory(|memory| Vec::from_iter(memory.layer_ids())) {
            // Laying text out takes the lock that the shapes are behind.
            let shapes = context.graphics_mut(|all| all.get_mut(layer).map(std::mem::take));
            let Some(mut shapes) = shapes else { continue };
            for index in (0..shapes.next_idx().0).map(egui::layers::ShapeIdx) {
                shapes.mutate_shape(index, |it| escape_shape(context, &mut it.shape));
            }
            context.graphics_mut(|all| *all.entry(layer) = shapes);
        }
    }

    fn output_hook(&mut self, _: &Context, output: &mut FullOutput) {
        for command in &mut output.platform_output.commands {
            if let OutputCommand::CopyText(text) = command {
                *text = printable_page(text, &[]);
            }
        }
        for command in output.viewport_output.values_mut().flat_map(|it| &mut it.commands) {
            if let ViewportCommand::Title(title) = command {
                *title = Untrusted::from(&*title).to_string();
            }
        }
    }
}

fn escape_shape(context: &Context, shape: &mut Shape) {
    match shape {
        Shape::Vec(shapes) => shapes.iter_mut().for_each(|shape| escape_shape(context, shape)),
        Shape::Text(text) => {
            if let Some(job) = escaped(&text.galley.job) {
                text.galley = context.fonts_mut(|fonts| fonts.layout_job(job));
            }
        }
        _ => {}
    }
}

/// `None` if it is harmless as it is. Whatever places other things by a text's width asks for this
/// before it lays the text out.
pub fn escaped(job: &LayoutJob) -> Option<LayoutJob> {
    let is_layout = |c| c == '\t' || c == '\n' && job.break_on_newline;
    job.text.find(|c| is_dangerous(c) && !is_layout(c))?;
    let mut escaped = LayoutJob { text: String::new(), sections: Vec::new(), ..job.clone() };
    for section in &job.sections {
        let text = &job.text[section.byte_range.start.0..section.byte_range.end.0];
        let text = match job.break_on_newline {
            true => printable_page(text, &[]),
            false => Untrusted::from(text).to_string(),
        };
        escaped.append(&text, section.leading_space, section.format.clone());
    }
    Some(escaped)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nothing_that_is_drawn_copied_or_the_title_has_a_control_character() {
        const HOSTILE: &str = "a\x1b\u{202e}\nb";
        let (context, mut output) = (Context::default(), FullOutput::default());
        crate::theme::install(&context);
        // A new area is first drawn in its second frame.
        for _ in 0..2 {
            output = context.run_ui(Default::default(), |ui| {
                ui.label(HOSTILE);
                egui::Area::new(egui::Id::unique("popup")).show(ui.ctx(), |ui| ui.label(HOSTILE));
                ui.ctx().copy_text(HOSTILE.into());
                ui.ctx().send_viewport_cmd(ViewportCommand::Title(HOSTILE.into()));
            });
            output.textures_delta.clear();
        }
        let drawn = output.shapes.iter().filter_map(|it| match &it.shape {
            Shape::Text(text) => Some(text.galley.text()),
            _ => None,
        });
        let lines = "a\\u{1b}\\u{202e}\nb";
        assert_eq!(Vec::from_iter(drawn), [lines, lines]);
        assert_eq!(output.platform_output.commands, [OutputCommand::CopyText(lines.into())]);
        let mut commands = output.viewport_output.values().flat_map(|it| &it.commands);
        assert!(commands.any(|it| *it == ViewportCommand::Title(r"a\u{1b}\u{202e}\nb".into())));
    }
}
