//! A shortcut for reading many files' JSON statistics.
//!
//! One writer's statistics differ only in their values. So once one has been parsed in full, the
//! others are read by checking that the text between the values is the same.

use super::text::same_bytes;

/// The text before a value, and the slot that the value goes to if it is wanted.
struct Step<'a> {
    before: &'a [u8],
    slot: Option<usize>,
}

pub(super) struct Layout<'a> {
    steps: Vec<Step<'a>>,
    /// The text after the last value, unless every slot is filled before that.
    after: Option<&'a [u8]>,
}

/// Where the string, number or word at `start` ends.
#[inline]
fn value_end(json: &[u8], start: usize) -> Option<usize> {
    let mut at = start + 1;
    match *json.get(start)? {
        b'"' => loop {
            match *json.get(at)? {
                b'"' => return Some(at + 1),
                b'\\' => at += 2,
                _ => at += 1,
            }
        },
        b'{' | b'[' => None,
        _ => Some(
            at + json[at..].iter().position(|byte| matches!(byte, b',' | b'}' | b']' | ..=b' '))?,
        ),
    }
}

impl<'a> Layout<'a> {
    /// The layout of `json`, which is valid, and of which `found` holds up to `wanted` slices.
    pub fn of(json: &'a str, found: &[Option<&'a str>], wanted: usize) -> Option<Self> {
        let bytes = json.as_bytes();
        let mut slots: Vec<_> =
            (0..found.len()).filter_map(|slot| Some((found[slot]?.as_ptr(), slot))).collect();
        slots.sort_unstable();
        let mut slots = slots.into_iter().peekable();
        let (mut steps, mut text_start, mut at) = (Vec::new(), 0, 0);
        while let Some(byte) = bytes.get(at) {
            if matches!(byte, b'{' | b'}' | b'[' | b']' | b',' | b':' | ..=b' ') {
                at += 1;
                continue;
            }
            let end = value_end(bytes, at)?;
            if !bytes[end..].trim_ascii_start().starts_with(b":") {
                let slot = slots
                    .next_if(|(start, _)| *start == bytes[at..].as_ptr())
                    .map(|(_, slot)| slot);
                steps.push(Step { before: &bytes[text_start..at], slot });
                text_start = end;
            }
            at = end;
        }
        let is_complete = steps.iter().filter(|step| step.slot.is_some()).count() == wanted;
        while is_complete && steps.pop_if(|step| step.slot.is_none()).is_some() {}
        slots
            .next()
            .is_none()
            .then_some(Self { steps, after: (!is_complete).then_some(&bytes[text_start..]) })
    }

    /// Fills `found` from `json`, unless its layout is another.
    pub fn pick<'b>(&self, json: &'b str, found: &mut [Option<&'b str>]) -> Option<()> {
        let (bytes, mut at) = (json.as_bytes(), 0);
        for step in &self.steps {
            let start = at + step.before.len();
            same_bytes(bytes.get(at..start)?, step.before).then_some(())?;
            at = value_end(bytes, start)?;
            if let Some(slot) = step.slot {
                found[slot] = json.get(start..at);
            }
        }
        self.after.is_none_or(|after| bytes[at..] == *after).then_some(())
    }
}
