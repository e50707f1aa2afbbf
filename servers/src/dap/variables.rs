//! Scopes, variables and expressions, each read one level at a time.

use anyhow::{Context, Result};
use serde::Deserialize;
use serde_json::{Value, json};
use ttd_debugger::moment::variables::{self, PAGE, PartPath, VariableNode};
use ttd_symbols::Format;
use ttd_text::Untrusted;

use super::launch::Launched;
use super::stack::FrameChoice;
use super::{Adapter, Answer};

/// For an editor that does not ask for pages.
const MOST_PARTS: u64 = 1000;
/// A container that is junk may claim any length.
const MOST_INDEXED: u64 = i32::MAX as u64;
const REGISTERS: &str = "rax rbx rcx rdx rsi rdi rbp rsp r8 r9 r10 r11 r12 r13 r14 r15 rip eflags";

/// What a `variablesReference` stands for.
#[derive(Clone)]
pub struct VariableList {
    frame: FrameChoice,
    /// `None` for the registers.
    path: Option<PartPath>,
    length: u64,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ScopesArguments {
    frame_id: usize,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct VariablesArguments {
    variables_reference: usize,
    filter: Option<String>,
    start: Option<u64>,
    count: Option<u64>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct EvaluateArguments {
    expression: String,
    frame_id: Option<usize>,
    context: Option<String>,
}

impl Launched {
    /// The fields that a variable and the value of an expression share. The text goes in `text_field`.
    fn describe(
        &mut self,
        frame: &FrameChoice,
        path: PartPath,
        node: &VariableNode,
        text_field: &str,
    ) -> Value {
        let length = node.part_count.min(MOST_INDEXED);
        let list = (length > 0).then(|| {
            self.variables.add(VariableList { frame: frame.clone(), path: Some(path), length })
        });
        json!({
            text_field: Untrusted::from(&node.text).to_string(),
            "type": Untrusted::from(&node.type_name).to_string(),
            "variablesReference": list.unwrap_or(0),
            "indexedVariables": (length > PAGE).then_some(length),
            "memoryReference": node.target.or(node.memory.map(|it| it.start)).map(|it| it.to_string()),
            "presentationHint": {"attributes": ["readOnly"]},
        })
    }
}

impl Adapter {
    pub(super) fn scopes(
        &mut self,
        ScopesArguments { frame_id }: ScopesArguments,
    ) -> Result<Value> {
        let (frame, (launched, _)) = (self.frame(Some(frame_id))?, self.run()?);
        let scopes = [("Locals", Some(PartPath::default())), ("Registers", None)].map(|(name, path)| {
            let list = launched.variables.add(VariableList { frame: frame.clone(), path, length: 0 });
            json!({"name": name, "presentationHint": name.to_lowercase(), "variablesReference": list, "expensive": false})
        });
        Ok(json!({"scopes": scopes}))
    }

    /// Each with the way to its own parts.
    fn read_list(
        &mut self,
        list: &VariableList,
        start: u64,
        count: u64,
    ) -> Result<Vec<(PartPath, VariableNode)>> {
        let (VariableList { frame, path, .. }, (launched, client)) = (list.clone(), self.run()?);
        launched.processes.ask(
            client,
            frame.cursor.position.image,
            "Reading variables",
            move |session, _| {
                frame.read(session, |view, frame| match path {
                    Some(path) => {
                        let nodes = path.read(view, frame, start..start.saturating_add(count))?;
                        Ok((start..).map(|index| path.to_part(index)).zip(nodes).collect())
                    }
                    None => (REGISTERS.split(' '))
                        .map(|name| {
                            let node = variables::evaluate(
                                view,
                                frame,
                                &format!("${name}"),
                                &Format::brief(),
                            )?;
                            Ok((
                                PartPath::default(),
                                VariableNode { label: name.into(), part_count: 0, ..node },
                            ))
                        })
                        .collect(),
                })
            },
        )
    }

    /// The frame of a list, and the part of it that has that name.
    pub(super) fn named_part(
        &mut self,
        list: usize,
        name: &str,
    ) -> Result<(FrameChoice, Result<VariableNode>)> {
        let list = self.run()?.0.variables.get(list, "list of variables")?.clone();
        let index = name.strip_prefix('[').and_then(|it| it.strip_suffix(']')?.parse().ok());
        for (start, count) in
            index.map(|index| (index, 1)).into_iter().chain([(0, 10 * MOST_PARTS)])
        {
            let mut parts = self.read_list(&list, start, count)?.into_iter().map(|(_, node)| node);
            if let Some(node) = parts.find(|node| node.label == name) {
                return Ok((list.frame, Ok(node)));
            }
        }
        Ok((list.frame, None.with_context(|| format!("there is no {name} here"))))
    }

    pub(super) fn variables(&mut self, arguments: VariablesArguments) -> Result<Value> {
        let list = self
            .run()?
            .0
            .variables
            .get(arguments.variables_reference, "list of variables")?
            .clone();
        // A long list has only indexed parts, and a short one only named ones.
        if arguments.filter.as_deref() == Some(if list.length > PAGE { "named" } else { "indexed" })
        {
            return Ok(json!({"variables": []}));
        }
        let (start, asked) =
            (arguments.start.unwrap_or(0).min(MOST_INDEXED), arguments.count.filter(|it| *it > 0));
        let parts =
            self.read_list(&list, start, asked.unwrap_or(MOST_PARTS).min(100 * MOST_PARTS))?;
        let (launched, _) = self.run()?;
        let mut variables = Vec::from_iter(parts.into_iter().map(|(path, node)| {
            let mut variable = launched.describe(&list.frame, path, &node, "value");
            variable["name"] = Untrusted::from(node.label).to_string().into();
            variable["evaluateName"] = node.expression.into();
            variable
        }));
        if asked.is_none() && list.length > start + MOST_PARTS {
            variables.push(json!({"name": "…", "value": format!("{} in all", list.length), "variablesReference": 0}));
        }
        Ok(json!({"variables": variables}))
    }

    pub(super) fn evaluate_in(
        &mut self,
        frame: &FrameChoice,
        text: &str,
        format: Format,
    ) -> Result<VariableNode> {
        let (frame, text, (launched, client)) = (frame.clone(), text.to_owned(), self.run()?);
        launched.processes.ask(
            client,
            frame.cursor.position.image,
            "Evaluating",
            move |session, _| {
                frame.read(session, |view, frame| variables::evaluate(view, frame, &text, &format))
            },
        )
    }

    pub(super) fn evaluate(
        &mut self,
        EvaluateArguments { expression, frame_id, context }: EvaluateArguments,
    ) -> Result<Answer> {
        let (frame, context) = (self.frame(frame_id)?, context.as_deref().unwrap_or("repl"));
        if ["repl", "links"].contains(&context)
            && let Some(answer) =
                self.console_command(&frame, expression.trim(), context == "links")?
        {
            return Ok(answer);
        }
        let format = if ["repl", "clipboard"].contains(&context) {
            Format::default()
        } else {
            Format::brief()
        };
        let node = self.evaluate_in(&frame, &expression, format)?;
        let (launched, client) = self.run()?;
        if context == "repl" && !node.printed.is_empty() {
            client.print("stdout", node.printed.trim_end_matches('\n'), None);
        }
        let path = PartPath { expression: Some(expression), indexes: Vec::new() };
        Ok(launched.describe(&frame, path, &node, "result").into())
    }
}
