//! Whether a turn is worth the curator's call. Most are not.

/// Bare "must", and "never" or "always" within a sentence, are in too many ordinary requests.
const OPENINGS: [&str; 4] = ["remember", "never ", "always ", "forget that "];
const PHRASES: [&str; 8] = [
    "from now on",
    "for future sessions",
    "please remember",
    "and remember",
    "记住",
    "以后都",
    "从现在起",
    "永远不要",
];

pub fn calls_for_memory(prompt: &str, answer: &str) -> bool {
    let prompt = prompt.to_lowercase();
    let opens = |sentence: &str| {
        let sentence = sentence.trim_start_matches(|c: char| !c.is_alphabetic());
        OPENINGS.iter().any(|opening| sentence.starts_with(opening))
            && !sentence.starts_with("never mind")
    };
    let proposes =
        |line: &str| line.trim_start_matches(['-', '*', ' ']).starts_with("Memory candidate");
    PHRASES.iter().any(|phrase| prompt.contains(phrase))
        || prompt.split(['.', '!', '?', '\n']).any(opens)
        || answer.lines().any(proposes)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_lasting_rule_is_a_cue() {
        for prompt in [
            "Remember: we use pnpm",
            "Fix it. Never use unwrap",
            "From now on, tabs",
            "请记住用 pnpm",
        ] {
            assert!(calls_for_memory(prompt, "Done."), "{prompt}");
        }
        for prompt in ["It must compile", "The test never passes", "Do you remember?", "Never mind"]
        {
            assert!(!calls_for_memory(prompt, "Always a pleasure."), "{prompt}");
        }
        assert!(calls_for_memory("Run the tests", "Done.\n**Memory candidate:** tests need Redis"));
    }
}
