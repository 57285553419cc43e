//! Figures as people read them, in messages and on the command line alike.

use crate::api::Duration;

/// An amount with at least two decimals and three significant digits.
pub fn money(amount: f64) -> String {
    let decimals = if amount >= 1e-9 { (2.0 - amount.log10().floor()).clamp(2.0, 9.0) } else { 2.0 };
    format!("{amount:.*}", decimals as usize)
}

/// A time to the second, or to the millisecond if it is under ten.
pub fn time(seconds: f64) -> Duration {
    Duration::rounded(if seconds < 10.0 { seconds } else { seconds.round() })
}

/// Such as `1 task` or `2 tasks`.
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// Rounded down, so that only a certainty reads as 100%.
pub fn chance(share: f64) -> String {
    format!("{}%", (share * 1e6 + 1e-6).floor() / 1e4)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn neither_a_small_cost_nor_a_small_risk_is_rounded_away() {
        assert_eq!([1234.567, 0.000_041_26, 0.0].map(money), ["1234.57", "0.0000413", "0.00"]);
        assert_eq!([1.0, 0.999_999_9, 0.57].map(chance), ["100%", "99.9999%", "57%"]);
    }
}
