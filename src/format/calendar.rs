//! The units that times are cut to.

#[cfg(feature = "engine")]
use chrono::{Datelike, NaiveDate, Timelike, Weekday};
use chrono::{Months, NaiveDateTime, TimeDelta};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Hash)]
pub(crate) enum Unit {
    Year,
    Quarter,
    Month,
    Week,
    Day,
    Hour,
}

impl Unit {
    pub fn named(name: &str) -> Option<Self> {
        Some(match name.to_ascii_lowercase().as_str() {
            "year" | "yyyy" | "yy" => Self::Year,
            "quarter" => Self::Quarter,
            "month" | "mm" | "mon" => Self::Month,
            "week" => Self::Week,
            "day" | "dd" => Self::Day,
            "hour" => Self::Hour,
            _ => return None,
        })
    }

    #[cfg(feature = "engine")]
    pub fn start_of(self, time: NaiveDateTime) -> Option<NaiveDateTime> {
        let first_of = |month0: u32| NaiveDate::from_ymd_opt(time.year(), month0 + 1, 1);
        let day = match self {
            Self::Year => first_of(0)?,
            Self::Quarter => first_of(time.month0() / 3 * 3)?,
            Self::Month => first_of(time.month0())?,
            Self::Week => time.date().week(Weekday::Mon).checked_first_day()?,
            Self::Day | Self::Hour => time.date(),
        };
        day.and_hms_opt(if self == Self::Hour { time.hour() } else { 0 }, 0, 0)
    }

    pub fn after(self, start: NaiveDateTime) -> Option<NaiveDateTime> {
        let months = |count| start.checked_add_months(Months::new(count));
        match self {
            Self::Year => months(12),
            Self::Quarter => months(3),
            Self::Month => months(1),
            Self::Week => start.checked_add_signed(TimeDelta::weeks(1)),
            Self::Day => start.checked_add_signed(TimeDelta::days(1)),
            Self::Hour => start.checked_add_signed(TimeDelta::hours(1)),
        }
    }
}
