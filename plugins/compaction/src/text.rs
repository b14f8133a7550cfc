//! Ways to make a text shorter.

/// Words that mark a sentence as a rule which outlasts its message.
const RULE_WORDS: [&str; 16] = [
    "always", "avoid", "cannot", "can't", "don't", "dont", "except", "keep", "must", "never", "no",
    "not", "only", "prefer", "remember", "without",
];
const RULE_SIGNS: [&str; 7] = ["不要", "不能", "不得", "必须", "禁止", "务必", "记住"];
const RULE_BYTES: usize = 300;

/// The start and the end, in about `limit` bytes.
pub fn clip(text: &str, limit: usize) -> String {
    const GAP: &str = " […] ";
    let text = text.trim();
    if text.len() <= limit + GAP.len() {
        return text.into();
    }
    let head = &text[..text.floor_char_boundary(limit * 2 / 3)];
    format!("{head}{GAP}{}", &text[text.ceil_char_boundary(text.len() - limit / 3)..])
}

/// The same, on one line.
pub fn line(text: &str, limit: usize) -> String {
    clip(text, limit).split_whitespace().collect::<Vec<_>>().join(" ")
}

/// The first `opening` bytes of a user's message, and the later sentences that read like rules, in `limit` bytes.
pub fn gist(message: &str, opening: usize, limit: usize) -> String {
    if message.len() <= opening {
        return message.into();
    }
    let sentences =
        message.split_inclusive(['\n', '。']).flat_map(|line| line.split_inclusive(". "));
    let (mut gist, mut read) = (String::new(), 0);
    for sentence in sentences {
        if read < opening {
            gist += &clip(sentence, opening.max(RULE_BYTES));
            gist.push(' ');
        } else if is_rule(sentence) {
            gist += &clip(sentence, RULE_BYTES);
            gist.push(' ');
        }
        read += sentence.len();
    }
    clip(&gist, limit)
}

fn is_rule(sentence: &str) -> bool {
    let sentence = sentence.to_lowercase().replace('’', "'");
    let mut words = sentence.split(|c: char| !c.is_alphabetic() && c != '\'');
    words.any(|word| RULE_WORDS.contains(&word))
        || RULE_SIGNS.iter().any(|sign| sentence.contains(sign))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_gist_keeps_the_rules_in_the_middle_of_a_long_message() {
        let filler = "The log goes on. ".repeat(200);
        let message =
            format!("Fix the parser. {filler}Don’t touch api.rs. {filler}\n不要改测试。{filler}");
        assert_eq!(gist(&message, 10, 1000), "Fix the parser. Don’t touch api.rs. 不要改测试。");
        assert_eq!(gist(&message, 0, 1000), "Don’t touch api.rs. 不要改测试。");
    }

    #[test]
    fn clipping_never_splits_a_character() {
        let text = "aé漢🙂".repeat(20);
        for limit in 0..220 {
            assert!(clip(&text, limit).len() <= limit + " […] ".len());
        }
    }
}
