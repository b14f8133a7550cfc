//! Showing progress and asking questions. Needs no grant.

use papr_protocol::Question;

pub use crate::wit::ui::{delta, progress};

/// The chosen labels or the typed text; none if nobody is there to answer.
pub fn ask(question: &Question) -> Option<Vec<String>> {
    crate::wit::ui::ask(&crate::exports::json(question))
}
