//! Decodes `co_linetable`: which line the instruction at an index is from.

/// 3.10 has pairs of a length in bytes and a step in lines.
pub fn from_pairs(table: &[u8], first: i64, index: u64) -> Option<u32> {
    let mut line = first;
    let mut end = 0;
    for &[length, step] in table.as_chunks().0 {
        let step = Some(step as i8).filter(|&step| step != i8::MIN);
        line += i64::from(step.unwrap_or(0));
        end += u64::from(length);
        if index < end / 2 {
            return step.and(line.try_into().ok());
        }
    }
    None
}

/// Later versions have entries whose first byte, alone, has its top bit set.
pub fn from_locations(table: &[u8], first: i64, index: u64) -> Option<u32> {
    let mut line = first;
    let mut end = 0;
    for entry in table.chunk_by(|_, next| next & 0x80 == 0) {
        let (head, rest) = entry.split_first()?;
        let form = head >> 3 & 15;
        line += match form {
            10..=12 => i64::from(form - 10),
            13 | 14 => signed_varint(rest)?,
            _ => 0,
        };
        end += u64::from(head & 7) + 1;
        if index < end {
            return line.try_into().ok().filter(|_| form != 15);
        }
    }
    None
}

fn signed_varint(bytes: &[u8]) -> Option<i64> {
    let last = bytes.iter().take(6).position(|byte| byte & 0x40 == 0)?;
    let number = bytes[..=last].iter().rev().fold(0, |number, byte| number << 6 | i64::from(byte & 0x3f));
    Some(if number & 1 == 1 { -(number >> 1) } else { number >> 1 })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_step_both_ways_and_may_be_absent() {
        let pairs = [4, 1, 2, 0x80, 2, 0xff];
        assert_eq!([0, 1, 2, 3, 4].map(|at| from_pairs(&pairs, 7, at)), [Some(8), Some(8), None, Some(7), None]);
        let locations = [0xd9, 0, 0, 0xf8, 0xe8, 0x48, 3, 0xe8, 5];
        let lines = [1, 2, 3, 4, 5].map(|at| from_locations(&locations, 7, at));
        assert_eq!(lines, [Some(8), None, Some(108), Some(106), None]);
    }

    #[test]
    fn no_table_has_a_line_past_its_end() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let table: Vec<u8> = (0..random.usize(..64)).map(|_| random.u8(..)).collect();
            assert_eq!((from_pairs(&table, 1, 1 << 20), from_locations(&table, 1, 1 << 20)), (None, None));
        }
    }
}
