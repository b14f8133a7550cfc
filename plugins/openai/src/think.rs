//! Parts a leading `<think>…</think>` from the answer, for models that write their reasoning there.

/// Stands where the name of the field that carried the reasoning would.
pub const FIELD: &str = "<think>";
const OPEN: &str = "<think>";
const CLOSE: &str = "</think>";

pub fn wrap(reasoning: &str, text: &str) -> String {
    format!("{OPEN}{reasoning}{CLOSE}\n\n{text}")
}

#[derive(Default, PartialEq)]
enum Place {
    #[default]
    Start,
    Inside,
    /// In the blank space after the closing tag.
    After,
    Answer,
}

#[derive(Default)]
pub struct Splitter {
    place: Place,
    /// What may be the start of a tag.
    held: String,
}

impl Splitter {
    /// Gives `emit` each stretch, and whether it is reasoning.
    pub fn feed(&mut self, more: &str, mut emit: impl FnMut(bool, &str)) {
        if self.place == Place::Answer {
            return emit(false, more);
        }
        let all = std::mem::take(&mut self.held) + more;
        let mut rest = all.as_str();
        if self.place == Place::Start {
            match rest.trim_ascii_start().strip_prefix(OPEN) {
                Some(inside) => (self.place, rest) = (Place::Inside, inside),
                None if OPEN.starts_with(rest.trim_ascii_start()) => return self.held = all,
                None => self.place = Place::Answer,
            }
        }
        if self.place == Place::Inside {
            let Some((inside, after)) = rest.split_once(CLOSE) else {
                let tag = rest.rfind('<').filter(|at| CLOSE.starts_with(&rest[*at..]));
                let (sure, unsure) = rest.split_at(tag.unwrap_or(rest.len()));
                self.held = unsure.into();
                return emit(true, sure);
            };
            emit(true, inside);
            (self.place, rest) = (Place::After, after);
        }
        if self.place == Place::After {
            rest = rest.trim_ascii_start();
        }
        if !rest.is_empty() {
            self.place = Place::Answer;
            emit(false, rest);
        }
    }

    pub fn end(&mut self, mut emit: impl FnMut(bool, &str)) {
        emit(self.is_inside(), &std::mem::take(&mut self.held));
    }

    pub fn is_inside(&self) -> bool {
        self.place == Place::Inside
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_split_parts_reasoning_and_answer_alike() {
        for (all, reasoning, answer) in [
            ("\n<think>a < é</t</think>\n\nYes <think>", "a < é</t", "Yes <think>"),
            ("  <thing> stays", "", "  <thing> stays"),
            ("<thi", "", "<thi"),
        ] {
            for at in (0..=all.len()).filter(|at| all.is_char_boundary(*at)) {
                let (mut splitter, mut parts) =
                    (Splitter::default(), [String::new(), String::new()]);
                let mut emit = |is_reasoning, text: &str| parts[usize::from(is_reasoning)] += text;
                splitter.feed(&all[..at], &mut emit);
                splitter.feed(&all[at..], &mut emit);
                splitter.end(&mut emit);
                assert_eq!(parts, [answer, reasoning], "{all:?} at {at}");
            }
        }
    }
}
