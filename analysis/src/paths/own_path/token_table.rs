//! Tokens: what a block adds to its function's path, given what that function did just before.
//!
//! A token is a few *atoms*, the marks that are news. Staying on a line is not, so a block that an
//! event cut in two gives the same atoms as the whole. There is a token for each edge of the control
//! flow that ran, and so the token table is also the graph that runs are aligned on.

use rustc_hash::FxHashMap;
use ttd_trace_format::Address;

use crate::fingerprint;
use crate::paths::marks::{BlockMarks, FlowPoint, Key, Mark, MarkKind, PlanId, SiteId, key_of};

#[derive(Clone, Copy, Debug)]
pub struct Atom {
    pub mark: Mark,
    /// The latest node of the same call. The default if this is its first.
    pub after: FlowPoint,
    /// It begins a statement, and so counts as a hit and is shown as a row.
    pub is_row: bool,
}

impl Atom {
    /// Whether it can be where two runs decided to part. A changed statement cannot: the other run
    /// might have been in that statement's counterpart.
    pub fn can_decide(&self) -> bool {
        self.mark.key.is_some() || !self.is_row && self.mark.kind != MarkKind::Unwind
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TokenId(pub u32);

impl TokenId {
    /// What a token stream reads as once it has ended. Its one atom has a key that nothing else has.
    pub const END: Self = Self(0);
}

#[derive(Clone, Copy)]
pub struct Token {
    /// Equal for tokens of two runs that match atom for atom. 0 if that must be seen to one by one.
    pub digest: u64,
    /// Indexes into [`TokenTable::atoms`].
    pub first: u32,
    pub end: u32,
    pub rows: u32,
    /// 1 if it begins with a call, and otherwise 0.
    pub calls: u32,
}

#[derive(Default)]
pub struct TokenTable {
    pub tokens: Vec<Token>,
    pub atoms: Vec<Atom>,
    /// By token: the block that it stands for.
    pub plans: Vec<Option<PlanId>>,
}

/// All that the next token of a call depends on.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
struct TokenState {
    node: FlowPoint,
    plan: Option<PlanId>,
    line: Option<Key>,
    row: Option<SiteId>,
    is_in_call: bool,
}

/// The default is a call that has run nothing yet.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct StateId(pub u32);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum TransitionKind {
    Onward,
    /// The block is the first of a call.
    Entering,
    Silent,
}

#[derive(Clone, Copy)]
pub struct TokenTransition {
    pub token: TokenId,
    pub next: StateId,
    /// After entering: the state that the caller is left in.
    pub caller: StateId,
    pub has_atoms: bool,
}

/// Makes up the token table as a run goes.
pub struct TokenTableBuilder {
    pub token_table: TokenTable,
    states: Vec<TokenState>,
    state_ids: FxHashMap<TokenState, StateId>,
}

impl TokenTableBuilder {
    pub fn new() -> Self {
        let (token_table, states, state_ids) = Default::default();
        let mut maker = Self { token_table, states, state_ids };
        maker.state_id(TokenState::default());
        let (kind, site, pc) = (MarkKind::Return, SiteId(0), Address(u64::MAX));
        let mark = Mark { kind, site, pc, key: Some(Key::MAX), node: FlowPoint::default() };
        maker.token(vec![Atom { mark, after: FlowPoint::default(), is_row: false }], None);
        maker.token_table.tokens[0].digest = 0;
        maker
    }

    pub fn transition(
        &mut self,
        plans: &[BlockMarks],
        from: StateId,
        id: PlanId,
        kind: TransitionKind,
    ) -> TokenTransition {
        let (plan, mut state) = (&plans[id.index()], self.states[from.0 as usize]);
        let (mut atoms, mut caller) = (Vec::new(), from);
        if let (TransitionKind::Entering, Some(first)) = (kind, plan.marks.first()) {
            let calling = state.plan.map(|id| &plans[id.index()]);
            let node = FlowPoint(fingerprint((calling.map(|it| it.exit), plan.function)));
            let site = calling.and_then(|it| it.marks.last()).unwrap_or(first).site;
            let mark = Mark { kind: MarkKind::Call, site, pc: first.pc, key: plan.function, node };
            atoms.push(Atom { mark, after: state.node, is_row: false });
            caller = self.state_id(TokenState { node, is_in_call: true, ..state });
            state = TokenState::default();
        }
        if kind != TransitionKind::Silent && !plan.marks.is_empty() {
            atoms.extend(plan.marks.iter().filter_map(|mark| state.follow(*mark)));
            state.plan = Some(id);
            if plan.turns_back {
                (state.line, state.row) = (None, None);
            }
        }
        let has_atoms = !atoms.is_empty();
        TokenTransition {
            token: self.token(atoms, Some(id)),
            next: self.state_id(state),
            caller,
            has_atoms,
        }
    }

    /// A token for what befalls a call from outside its code: an unwinding, or a crash by `signal`.
    /// It is put down to the call's latest line, or else to that of `fallback`.
    pub fn mishap(
        &mut self,
        plans: &[BlockMarks],
        from: StateId,
        fallback: Option<PlanId>,
        signal: Option<u8>,
        pc: Address,
    ) -> Option<TokenId> {
        let TokenState { node: after, plan, .. } = self.states[from.0 as usize];
        let site = plans[plan.or(fallback)?.index()].marks.last()?.site;
        let kind = if signal.is_some() { MarkKind::Crash } else { MarkKind::Unwind };
        let (key, node) =
            (signal.map(|it| key_of(it.into())), FlowPoint(fingerprint((after, signal))));
        let mark = Mark { kind, site, pc, key, node };
        Some(self.token(vec![Atom { mark, after, is_row: false }], None))
    }

    fn state_id(&mut self, state: TokenState) -> StateId {
        *self.state_ids.entry(state).or_insert_with(|| {
            self.states.push(state);
            StateId(self.states.len() as u32 - 1)
        })
    }

    fn token(&mut self, atoms: Vec<Atom>, plan: Option<PlanId>) -> TokenId {
        let TokenTable { tokens, atoms: all, plans } = &mut self.token_table;
        let summary = atoms.iter().map(|it| (it.mark.key, it.mark.kind, it.is_row));
        let digest =
            atoms.iter().all(Atom::can_decide).then(|| fingerprint(Vec::from_iter(summary)));
        tokens.push(Token {
            digest: digest.unwrap_or(0),
            first: all.len() as u32,
            end: (all.len() + atoms.len()) as u32,
            rows: atoms.iter().filter(|atom| atom.is_row).count() as u32,
            calls: atoms.iter().filter(|atom| atom.mark.kind == MarkKind::Call).count() as u32,
        });
        all.extend(atoms);
        plans.push(plan);
        TokenId(tokens.len() as u32 - 1)
    }
}

impl TokenState {
    /// `None` if the mark is no news.
    fn follow(&mut self, mut mark: Mark) -> Option<Atom> {
        // The first thing after a call is kept, so that what follows is put down to the caller.
        let resumes = std::mem::take(&mut self.is_in_call);
        let is_entry = mark.kind == MarkKind::Entry;
        let is_row = mark.kind.begins_statement() && (is_entry || self.row != Some(mark.site));
        if is_row {
            self.row = Some(mark.site);
        }
        if mark.kind.begins_statement() || mark.kind == MarkKind::Remainder {
            mark.key = mark.key.filter(|_| is_entry || mark.key != self.line);
            self.line = mark.key.or(self.line);
            if mark.key.is_none() && !is_row {
                mark.kind = resumes.then_some(MarkKind::Remainder)?;
            }
        }
        let after = self.node;
        if mark.key.is_some() {
            self.node = mark.node;
        }
        Some(Atom { mark, after, is_row })
    }
}
