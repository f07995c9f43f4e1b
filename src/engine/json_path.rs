//! Paths into JSON and variants, such as `$.a['b c'][0]`.

pub(super) enum Step<'a> {
    Field(&'a str),
    Index(usize),
    /// `[*]`
    Each,
}

/// `None` if it is no path. A name in brackets stands between one of `quotes`.
pub(super) fn parse<'a>(path: &'a str, quotes: &[char]) -> Option<Vec<Step<'a>>> {
    let (mut steps, mut rest) = (Vec::new(), path.strip_prefix('$')?);
    while !rest.is_empty() {
        let (step, after) = first_step(rest, quotes)?;
        steps.push(step);
        rest = after;
    }
    Some(steps)
}

fn first_step<'a>(rest: &'a str, quotes: &[char]) -> Option<(Step<'a>, &'a str)> {
    if let Some(rest) = rest.strip_prefix('.') {
        let (name, rest) = rest.split_at(rest.find(['.', '[']).unwrap_or(rest.len()));
        return (!name.is_empty()).then_some((Step::Field(name), rest));
    }
    let rest = rest.strip_prefix('[')?;
    if let Some(quote) = rest.chars().next().filter(|c| quotes.contains(c)) {
        let (name, rest) = rest[1..].split_once(quote)?;
        return Some((Step::Field(name), rest.strip_prefix(']')?));
    }
    match rest.split_once(']')? {
        ("*", rest) => Some((Step::Each, rest)),
        (index, rest) => Some((Step::Index(index.parse().ok()?), rest)),
    }
}
