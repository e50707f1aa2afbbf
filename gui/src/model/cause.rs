//! The likeliest cause of the failure, as `diff` and `check` give it.

use ttd_analysis::{Confidence, Ranking, Side};
use ttd_debugger::cursor::Move;
use ttd_debugger::documents::check::Finding;

use super::AppState;

pub struct Cause {
    pub sentence: String,
    pub way: Move,
    /// It is more than a guess.
    pub is_firm: bool,
}

impl AppState {
    /// The heap errors and races that the failure depends on.
    pub fn leading_findings(&self) -> impl Iterator<Item = &Finding> {
        let findings = self.run(Side::Failing).failure_findings.get().into_iter().flatten();
        findings.filter(|it| it.leads_to_failure).map(|it| &it.finding)
    }

    pub fn ranking(&self) -> Option<&Ranking> {
        self.compared.suspects().ok().and(self.compared.comparison()).map(|it| it.ranking())
    }

    pub fn cause(&self) -> Option<Cause> {
        if let Some(finding) = self.leading_findings().next() {
            let way = Move::Seek(finding.events.first()?.position.0, None);
            return Some(Cause {
                sentence: format!("Cause: {}: {}", finding.kind, finding.text),
                way,
                is_firm: true,
            });
        }
        let ranking =
            self.ranking().filter(|_| self.run(Side::Failing).failure_findings.is_over())?;
        let (suspect, is_firm) = (ranking.suspects.first()?, ranking.confidence > Confidence::Low);
        let reason = suspect.reasons.first().map(|it| format!(": {it}")).unwrap_or_default();
        let name = if is_firm { "Likely cause" } else { "First suspect" };
        Some(Cause {
            sentence: format!(
                "{name}, with {} confidence, at {}{reason}.",
                ranking.confidence.name(),
                suspect.place
            ),
            way: match suspect.flips.first() {
                Some(&flip) => Move::Seek(flip, Some(suspect.place.clone())),
                None => Move::LastHit(suspect.place.clone()),
            },
            is_firm,
        })
    }

    /// The cursors go there once it is known, unless the user has done something by then.
    pub(super) fn open_on_cause(&mut self) {
        if self.is_untouched
            && !self.has_gone_to_cause
            && let Some(cause) = self.cause()
        {
            self.has_gone_to_cause = true;
            let is_on_its_line = match &cause.way {
                Move::Seek(_, Some(place)) | Move::LastHit(place) => {
                    place.source == self.run(Side::Failing).line_heading_for()
                }
                _ => false,
            };
            if cause.is_firm && !is_on_its_line {
                self.go(Side::Failing, cause.way);
            }
        }
    }
}
