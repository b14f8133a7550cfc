//! What must hold for any edit, on seeded random files.

use fastrand::Rng;

use super::*;
use crate::diff::diff;

fn apply(bytes: &[u8], search: &str, new: &str, all: bool) -> Result<Vec<u8>> {
    let mut text = Text::decode(bytes.into())?;
    let edit =
        Replacement { search: search.into(), replace: new.into(), all, ..Replacement::default() };
    replace(&mut text, &edit, false).map(|_| text.encode())
}

fn edited(text: &str, search: &str, new: &str) -> Result<String> {
    apply(text.as_bytes(), search, new, false).map(|bytes| String::from_utf8(bytes).unwrap())
}

fn jumble(rng: &mut Rng, pieces: &[&str], most: usize) -> String {
    (0..rng.usize(..=most)).map(|_| *rng.choice(pieces).unwrap()).collect()
}

const PIECES: &[&str] = &["a", "b", "é", "字", "😀", " ", "  ", "\t", "\n", "\n"];

fn seeds() -> impl Iterator<Item = Rng> {
    (0..2000).map(Rng::with_seed)
}

#[test]
fn every_encoding_and_line_ending_gives_what_plain_replacement_would() {
    let encodings = [
        Encoding::Utf8,
        Encoding::Utf8WithMark,
        Encoding::Utf16 { big_endian: true },
        Encoding::Utf16 { big_endian: false },
    ];
    let mut checked = 0;
    for mut rng in seeds() {
        let text = jumble(&mut rng, PIECES, 60) + "\n" + &jumble(&mut rng, PIECES, 3);
        let (search, new) = (jumble(&mut rng, PIECES, 3), jumble(&mut rng, PIECES, 6));
        if !text.contains(&search) || search.trim().is_empty() || search == new {
            continue;
        }
        let (encoding, ending) =
            (rng.choice(encodings).unwrap(), rng.choice(["\n", "\r\n", "\r"]).unwrap());
        let saved = |text: &str| {
            Text { encoding, bare_cr: false, body: text.replace('\n', ending).into() }.encode()
        };
        let expected = saved(&text.replace(&search, &new));
        assert_eq!(
            apply(&saved(&text), &search, &new, true),
            Ok(expected),
            "{text:?} {search:?} {new:?}"
        );
        checked += 1;
    }
    assert!(checked > 300, "{checked}");
}

#[test]
fn lines_that_an_edit_repeats_keep_their_own_endings_and_trailing_spaces() {
    for mut rng in seeds() {
        let count = rng.usize(3..12);
        let (indent, trailing) = (jumble(&mut rng, &["\t"], 2), jumble(&mut rng, &[" "], 1));
        let endings: Vec<_> = (0..count).map(|_| rng.choice(["\n", "\r\n"]).unwrap()).collect();
        let mut file: Vec<_> =
            (0..count).map(|n| format!("{indent}line {n};{trailing}{}", endings[n])).collect();
        let (first, last) = (rng.usize(..count - 2), count - 1);
        let target = rng.usize(first + 1..last);
        let search: String = (first..=last).map(|n| format!("line {n};\n")).collect();
        let new = search.replace(&format!("line {target};"), "one\ntwo");
        let result = edited(&file.concat(), &search, &new).unwrap();
        file[target] = format!("{indent}one{0}{indent}two{0}", endings[target]);
        assert_eq!(result, file.concat());
    }
}

#[test]
fn no_input_panics_or_damages_a_character() {
    let pieces = [PIECES, &["\r", "\r\n", "\u{feff}"]].concat();
    for mut rng in seeds().chain((5000..25_000).map(Rng::with_seed)) {
        let [text, search, new] = [30, 4, 6].map(|most| jumble(&mut rng, &pieces, most));
        if let Ok(bytes) = apply(text.as_bytes(), &search, &new, rng.bool()) {
            assert!(str::from_utf8(&bytes).is_ok(), "{text:?} {search:?} {new:?}");
        }
    }
}

#[test]
fn a_loose_match_is_indented_as_the_file_is() {
    for (file, search, new, expected) in [
        (
            "    if a:\n        b\n",
            "if a:\n    b\n",
            "if a:\n    if c:\n        b\n",
            "    if a:\n        if c:\n            b\n",
        ),
        (
            "\tif a {\n\t\tb\n\t}\n",
            "  if a {\n    b\n  }",
            "  if a {\n    c {\n      b\n    }\n  }",
            "\tif a {\n\t\tc {\n\t\t\tb\n\t\t}\n\t}\n",
        ),
        (
            "x\n\t\tb\n",
            "        b",
            "        a {\n            b\n        }\n    z",
            "x\n\t\ta {\n\t\t\tb\n\t\t}\n\tz\n",
        ),
        ("  a\n  b", "    a\n    b\n", "    a\n\n    c\n", "  a\n\n  c"),
        ("a\n  b \nc\n", "b\n", "", "a\nc\n"),
    ] {
        assert_eq!(edited(file, search, new).as_deref(), Ok(expected));
    }
}

#[test]
fn text_that_is_nested_differently_or_overlaps_itself_is_no_match() {
    assert_eq!(
        edited("if a:\n    b\nc\n", "if a:\n    b\n    c\n", "d\n").unwrap_err().kind,
        ErrorKind::NotFound
    );
    assert!(edited("a\na\na\n", "a\na\n", "b\n").unwrap_err().message.contains("2 places"));
    let message = edited("x\n a\ny\n  a\n", "\ta\n", "b\n").unwrap_err().message;
    assert!(message.ends_with("\n2\t a\n4\t  a"), "{message}");
}

#[test]
fn the_diff_turns_the_old_text_into_the_new() {
    for mut rng in seeds() {
        let mut new: Vec<_> = (0..rng.usize(..40)).map(|_| format!("{}\n", rng.u8(..4))).collect();
        let old = new.clone();
        for _ in 0..rng.usize(..4) {
            let at = rng.usize(..=new.len());
            let end = (at + rng.usize(..3)).min(new.len());
            new.splice(
                at..end,
                (0..rng.usize(..3)).map(|_| format!("{}\n", rng.u8(..6))).collect::<Vec<_>>(),
            );
        }
        let hunks = diff(old.concat().as_bytes(), new.concat().as_bytes()).hunks;
        let (mut patched, mut at) = (Vec::new(), 0);
        for line in hunks.split_inclusive('\n') {
            let (sign, text) = line.split_at(1);
            if sign == "@" {
                let numbers: Vec<usize> =
                    text.split(|c: char| !c.is_ascii_digit()).flat_map(str::parse).collect();
                let start = numbers[0] - usize::from(numbers[1] > 0);
                patched.extend_from_slice(&old[at..start]);
                assert_eq!(patched.len() + usize::from(numbers[3] > 0), numbers[2], "{hunks}");
                at = start;
                continue;
            }
            if sign != "+" {
                assert_eq!(old[at], text, "{hunks}");
                at += 1;
            }
            patched.extend((sign != "-").then(|| text.to_owned()));
        }
        patched.extend_from_slice(&old[at..]);
        assert_eq!(patched, new, "{hunks}");
    }
}
