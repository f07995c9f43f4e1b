//! The commonest spellings of numbers and dates, read without a detour. Each function takes only
//! what inference would give the same type, and gives `None` for the rest.

/// Any number with this many digits survives a double.
pub(super) const DOUBLE_DIGITS: usize = 15;
const POWERS_OF_TEN: [f64; 16] =
    [1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15];

/// The digits of a short number without leading zeros, how many follow its point, and its sign.
#[inline(always)]
fn digits(text: &[u8], max_length: usize) -> Option<(i64, usize, bool)> {
    let (is_negative, text) = match text {
        [b'-', rest @ ..] => (true, rest),
        _ => (false, text),
    };
    if text.is_empty()
        || text.len() > max_length
        || matches!(text, [b'0', b'0'..=b'9', ..] | [b'.', ..])
    {
        return None;
    }
    if text.len() <= 8 {
        return short_digits(text).map(|(value, scale)| (value, scale, is_negative));
    }
    let (mut value, mut scale) = (0, 0);
    for (at, byte) in text.iter().enumerate() {
        match byte.wrapping_sub(b'0') {
            digit @ ..=9 => value = value * 10 + i64::from(digit),
            _ if *byte == b'.' && scale == 0 && at + 1 < text.len() => scale = text.len() - at - 1,
            _ => return None,
        }
    }
    Some((value, scale, is_negative))
}

/// The same for one to eight bytes, as one word. A loop's end would be mispredicted for most values.
#[inline(always)]
fn short_digits(text: &[u8]) -> Option<(i64, usize)> {
    const EACH: u64 = 0x0101_0101_0101_0101;
    let (length, unused_bits) = (text.len(), 8 * (8 - text.len()));
    let bytes = match (text.first_chunk::<4>(), text.last_chunk::<4>()) {
        (Some(first), Some(last)) => {
            u64::from(u32::from_le_bytes(*first))
                | u64::from(u32::from_le_bytes(*last)) << (8 * (length - 4))
        }
        _ => [0, length / 2, length - 1]
            .iter()
            .fold(0, |bytes, at| bytes | u64::from(text[*at]) << (8 * at)),
    };
    // The last digit is in the top byte, with zeros before the first.
    let mut digits = (bytes ^ (EACH * u64::from(b'0'))) << unused_bits;
    let others = |digits: u64| (digits | digits.wrapping_add(EACH * 0x76)) & (EACH * 0x80);
    let mut scale = 0;
    if others(digits) != 0 {
        let point = others(digits).trailing_zeros() - 7;
        if (digits >> point) as u8 != b'.' ^ b'0' || point == 56 {
            return None;
        }
        let whole = (1 << point) - 1;
        digits = (digits & whole) << 8 | (digits & (!whole << 8));
        scale = 7 - point as usize / 8;
    }
    let pairs = digits.wrapping_mul(10).wrapping_add(digits >> 8) & 0x00FF_00FF_00FF_00FF;
    let fours = pairs.wrapping_mul(100).wrapping_add(pairs >> 16) & 0x0000_FFFF_0000_FFFF;
    (others(digits) == 0).then_some((((fours & 0xFFFF) * 10_000 + (fours >> 32)) as i64, scale))
}

#[inline]
pub(super) fn long(text: &[u8]) -> Option<i64> {
    let (value, 0, is_negative) = digits(text, 18)? else { return None };
    Some(if is_negative { -value } else { value })
}

/// The digits after the point of a number that is short enough for any double to hold it.
#[inline]
pub(super) fn places(text: &[u8]) -> Option<usize> {
    digits(text, DOUBLE_DIGITS).map(|(_, scale, _)| scale)
}

/// Times 10^`scale`.
#[inline]
pub(super) fn decimal(text: &[u8], scale: u8) -> Option<i128> {
    let (value, own_scale, is_negative) = digits(text, 18)?;
    let factor = 10i64.checked_pow(usize::from(scale).checked_sub(own_scale)? as u32)?;
    Some(i128::from(if is_negative { -value } else { value }) * i128::from(factor))
}

#[inline]
pub(super) fn double(text: &[u8]) -> Option<f64> {
    let Some((value, scale, is_negative)) = digits(text, DOUBLE_DIGITS) else {
        return printed_double(text);
    };
    // Both are exact as doubles, so their quotient is the nearest one.
    let magnitude = value as f64 / POWERS_OF_TEN[scale];
    Some(if is_negative { -magnitude } else { magnitude })
}

/// A double as programs print it: with just enough digits to tell it from its neighbours.
pub(super) fn printed_double(text: &[u8]) -> Option<f64> {
    let text = str::from_utf8(text).ok().filter(|text| text.contains('.'))?;
    let number = text.parse::<f64>().ok().filter(|number| number.is_finite())?;
    (ryu::Buffer::new().format_finite(number) == text).then_some(number)
}

/// Days since 1970.
#[inline]
pub(super) fn date(text: &[u8]) -> Option<i32> {
    let &[y1, y2, y3, y4, b'-', m1, m2, b'-', d1, d2] = text else { return None };
    let [century, year, month, day] = [pair(y1, y2)?, pair(y3, y4)?, pair(m1, m2)?, pair(d1, d2)?];
    const DAYS_BEFORE: [u32; 13] = [0, 31, 59, 90, 120, 151, 181, 212, 243, 273, 304, 334, 365];
    let &[before, after, ..] = DAYS_BEFORE.get(month.checked_sub(1)? as usize..)? else {
        return None;
    };
    let leap_day = u32::from(if year == 0 { century } else { year } % 4 == 0);
    let length = after - before + leap_day * u32::from(month == 2);
    // Counted from 400 years before the year 1, so that no number is negative.
    let years = century * 100 + year + 399;
    let days = years * 365 + years / 4 - years / 100
        + years / 400
        + before
        + leap_day * u32::from(month > 2);
    (1..=length).contains(&day).then_some((days + day) as i32 - 865_260)
}

#[inline(always)]
fn pair(tens: u8, ones: u8) -> Option<u32> {
    let [tens, ones] = [tens, ones].map(|digit| u32::from(digit.wrapping_sub(b'0')));
    (tens.max(ones) <= 9).then_some(tens * 10 + ones)
}

/// Microseconds since 1970, for a time in UTC.
#[inline]
pub(super) fn timestamp(text: &[u8]) -> Option<i64> {
    let (day, time) = text.split_at_checked(10)?;
    let &[b'T' | b' ', h1, h2, b':', m1, m2, b':', s1, s2, ref rest @ ..] = time else {
        return None;
    };
    let [hour @ ..24, minute @ ..60, second @ ..60] = [pair(h1, h2)?, pair(m1, m2)?, pair(s1, s2)?]
    else {
        return None;
    };
    let micros = match [&b"Z"[..], b"+00", b"+00:00"]
        .iter()
        .find_map(|zone| rest.strip_suffix(*zone))
        .unwrap_or(rest)
    {
        [] => 0,
        [b'.', fraction @ ..]
            if (1..=6).contains(&fraction.len()) && fraction.iter().all(u8::is_ascii_digit) =>
        {
            (0..6).fold(0, |micros, at| {
                micros * 10 + fraction.get(at).map_or(0, |digit| i64::from(digit - b'0'))
            })
        }
        _ => return None,
    };
    Some(
        (i64::from(date(day)?) * 86_400 + i64::from(hour * 3600 + minute * 60 + second))
            * 1_000_000
            + micros,
    )
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::format::text::{parse_date, parse_micros, parse_scaled};

    #[test]
    fn whatever_is_read_quickly_is_read_as_it_would_be_slowly() {
        let mut random = fastrand::Rng::with_seed(0);
        let mut taken = [0; 5];
        for _ in 0..40_000 {
            let samples = [
                "-1234.50",
                "7.5",
                "10203040",
                "2000-02-28",
                "0.30000000000000004",
                "987654321012345678",
                "2024-02-29",
                "2024-12-31T23:59:59.12Z",
            ];
            let mut bytes = samples[random.usize(..samples.len())].as_bytes().to_vec();
            for _ in 0..random.usize(..3) {
                let at = random.usize(..bytes.len());
                bytes[at] = b"0123456789.-e:/"[random.usize(..15)];
            }
            let text = str::from_utf8(&bytes).unwrap();
            let agreements = [
                long(&bytes).map(|value| text.parse() == Ok(value)),
                double(&bytes)
                    .map(|value| text.parse::<f64>().map(f64::to_bits) == Ok(value.to_bits())),
                decimal(&bytes, 3).map(|value| parse_scaled(text, 3) == Some(value)),
                date(&bytes).map(|value| parse_date(text) == Some(value)),
                timestamp(&bytes).map(|value| parse_micros(text) == Some(value)),
            ];
            assert!(!agreements.contains(&Some(false)), "{text}: {agreements:?}");
            taken
                .iter_mut()
                .zip(agreements)
                .for_each(|(count, found)| *count += found.iter().count());
        }
        assert!(taken.iter().all(|count| *count > 1000), "{taken:?}");
    }
}
