//! The document of `ttd show --json`. Scripts rely on its fields: add to them, but rename none.

use serde_json::{Map, Value, json};

use super::state::{Call, State, Thread};
use super::{failure_fields, location_fields};

pub fn document(state: &State) -> Value {
    let texts = |pairs: &[(String, String)]| -> Value { pairs.iter().cloned().collect() };
    let mut threads: Vec<&Thread> = state.threads.iter().collect();
    threads.sort_by_key(|thread| thread.number);
    let (selected, thread) = (state.selected(), &state.threads[0]);
    let mut document = Map::from_iter([("position".into(), json!(state.position.to_string()))]);
    document.extend(location_fields(selected.function.as_deref(), selected.location.as_ref()));
    let rest = [
        ("failure", json!(state.failure.as_ref().map(failure_fields))),
        ("thread", json!(thread.number)),
        ("frame", json!(state.frame)),
        ("stack", thread.stack.iter().map(call).collect()),
        ("stack_cut_short", json!(thread.is_cut_short)),
        ("locals", texts(&state.locals)),
        ("values", texts(&state.values)),
        ("threads", threads.into_iter().map(whole_thread).collect()),
    ];
    document.extend(rest.map(|(name, value)| (name.into(), value)));
    document.into()
}

fn whole_thread(thread: &Thread) -> Value {
    json!({
        "number": thread.number,
        "id": thread.id.0,
        "waiting_in": thread.waiting_in,
        "stack": Vec::from_iter(thread.stack.iter().map(call)),
    })
}

fn call(call: &Call) -> Value {
    let mut fields =
        Map::from_iter(location_fields(call.function.as_deref(), call.location.as_ref()));
    let rest = [
        ("address", json!(call.pc.to_string())),
        ("binary", json!(call.binary)),
        ("inlined", json!(call.inlined)),
        ("own", json!(call.is_own)),
    ];
    fields.extend(rest.map(|(name, value)| (name.into(), value)));
    fields.into()
}
