//! Amounts as people type them, in flags and in the policy. What could mean two things is refused.

use std::time::Duration;

/// `2000000`, `2_000_000`, `2,000,000`, `500k` or `1.5m`.
pub fn tokens(text: &str) -> Result<u64, &'static str> {
    let text = text.trim().to_lowercase();
    let (number, unit) = match text.split_at_checked(text.len().saturating_sub(1)) {
        Some((number, "k")) => (number, 1e3),
        Some((number, "m")) => (number, 1e6),
        _ if text.contains('.') => ("", 1.0),
        _ => (text.as_str(), 1.0),
    };
    // Half the world writes one and a half as `1,5`.
    if number.contains([',', '_']) && (unit > 1.0 || !is_in_thousands(number)) {
        return Err(
            "a comma may only part the thousands of a whole number; write 1.5m or 1,500,000",
        );
    }
    scaled(&number.replace([',', '_'], ""), unit)
        .ok_or("expected a number of tokens above 0, such as 200000 or 1.5m")
}

fn is_in_thousands(number: &str) -> bool {
    let mut groups = number.split([',', '_']);
    groups.next().is_some_and(|first| (1..=3).contains(&first.len()) && !first.starts_with('0'))
        && groups.all(|group| group.len() == 3)
}

/// US dollars, as `5` or `$0.50`, in millionths.
pub fn micro_usd(text: &str) -> Result<u64, &'static str> {
    scaled(text.trim().trim_start_matches('$'), 1e6)
        .ok_or("expected US dollars above 0, such as 5 or 0.50")
}

/// `90s`, `15m` or `2h`; a bare number is seconds.
pub fn duration(text: &str) -> Result<Duration, &'static str> {
    const EXPECTED: &str = "expected a duration such as 90s, 15m or 2h";
    let text = text.trim();
    if let Ok(seconds) = text.parse() {
        return Duration::try_from_secs_f64(seconds).map_err(|_| EXPECTED);
    }
    // humantime reads `M` as months, and `1 5m` as fifteen minutes.
    if text.split(|letter: char| !letter.is_alphabetic()).any(|unit| unit == "M") {
        return Err("`M` could be minutes or months; write 15m or 2months");
    }
    let words: Vec<&str> = text.split_whitespace().collect();
    let is_number = |letter: char| letter.is_ascii_digit() || letter == '.';
    if words.windows(2).any(|pair| pair[0].ends_with(is_number) && pair[1].starts_with(is_number)) {
        return Err(EXPECTED);
    }
    humantime::parse_duration(text).map_err(|_| EXPECTED)
}

/// As [`duration`], where people think in days, so that a number needs its unit.
pub fn age(text: &str) -> Result<Duration, &'static str> {
    match text.trim().parse::<f64>() {
        Ok(number) if number != 0.0 => Err("give the number a unit, such as 2d or 12h"),
        _ => duration(text),
    }
}

fn scaled(number: &str, unit: f64) -> Option<u64> {
    let amount = (number.parse::<f64>().ok()? * unit).round();
    (amount.is_finite() && amount >= 1.0).then_some(amount as u64)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn amounts_read_as_people_write_them() {
        for text in ["1500000", "1_500_000", "1,500,000", "1500k", "1.5M"] {
            assert_eq!(tokens(text), Ok(1_500_000), "{text}");
        }
        assert_eq!(micro_usd("$0.50"), Ok(500_000));
        for text in ["5400", "90m", "1.5h", "1h 30m", "90 minutes"] {
            assert_eq!(duration(text), Ok(Duration::from_secs(5400)), "{text}");
        }
        assert_eq!((age("0"), age("2d")), (Ok(Duration::ZERO), Ok(Duration::from_hours(48))));
    }

    #[test]
    fn what_is_nonsense_or_ambiguous_is_refused() {
        for text in ["", "-5", "0", "nan", "inf", "k", "é", "ten", "1,5", "1,5m", "1,500m", "0,500"]
        {
            assert!(tokens(text).is_err() && micro_usd(text).is_err(), "{text}");
        }
        assert!(tokens("1.5").is_err() && tokens("2.000").is_err() && age("2").is_err());
        for text in ["-1", "30M", "1 5m", "1,5h", "1:30", "1h30"] {
            assert!(duration(text).is_err(), "{text}");
        }
    }
}
