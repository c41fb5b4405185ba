//! The little machine code that has to be understood to find a frame without its frame pointer.

/// How many bytes before a return address [`call_before`] needs.
pub const CALL_BYTES: usize = 8;

#[derive(Debug, PartialEq)]
pub enum Call {
    To(u64),
    /// A call to the address that is stored at this one.
    Through(u64),
    Computed,
}

fn relative(base: u64, offset: [u8; 4]) -> u64 {
    base.wrapping_add_signed(i32::from_le_bytes(offset).into())
}

/// The call that `code` ends with, which returns to `next`.
pub fn call_before(code: [u8; CALL_BYTES], next: u64) -> Option<Call> {
    if cfg!(target_arch = "aarch64") { arm_call(code, next) } else { x86_call(code, next) }
}

fn x86_call(code: [u8; CALL_BYTES], next: u64) -> Option<Call> {
    match code {
        [.., 0xe8, a, b, c, d] => Some(Call::To(relative(next, [a, b, c, d]))),
        [.., 0xff, 0x15, a, b, c, d] => Some(Call::Through(relative(next, [a, b, c, d]))),
        [.., 0xff, 0xd0..=0xd7 | 0x10..=0x17]
        | [.., 0xff, 0x14 | 0x50..=0x57, _]
        | [.., 0xff, 0x54, _, _]
        | [.., 0xff, 0x90..=0x97, _, _, _, _]
        | [.., 0xff, 0x14 | 0x94, _, _, _, _, _] => Some(Call::Computed),
        _ => None,
    }
}

fn arm_call([.., a, b, c, d]: [u8; CALL_BYTES], next: u64) -> Option<Call> {
    let word = u32::from_le_bytes([a, b, c, d]);
    if word >> 26 == 0b10_0101 {
        return Some(Call::To(next.wrapping_sub(4).wrapping_add_signed(((word << 6) as i32 >> 4).into())));
    }
    (word & 0xffff_fc1f == 0xd63f_0000).then_some(Call::Computed)
}

fn without_landing_pad(code: &[u8]) -> &[u8] {
    code.strip_prefix(&[0xf3, 0x0f, 0x1e, 0xfa]).unwrap_or(code)
}

/// Where the x86-64 linker stub at `address` keeps its destination.
pub fn stub_slot(code: &[u8], address: u64) -> Option<u64> {
    let jump = without_landing_pad(code);
    let (offset, rest) = jump.strip_prefix(&[0xf2]).unwrap_or(jump).strip_prefix(&[0xff, 0x25])?.split_first_chunk()?;
    Some(relative(address.wrapping_add((code.len() - rest.len()) as u64), *offset))
}

/// How far an x86-64 function's opening moves the stack pointer below its frame pointer. The frame may grow later.
pub fn frame_size(code: &[u8]) -> Option<u64> {
    let mut code = without_landing_pad(code).strip_prefix(&[0x55, 0x48, 0x89, 0xe5])?;
    let mut size = 0;
    loop {
        let (step, rest) = match code {
            [0x50..=0x57, rest @ ..] | [0x41, 0x50..=0x57, rest @ ..] => (8, rest),
            [0x48, 0x83, 0xec, step @ ..0x80, rest @ ..] => (u32::from(*step), rest),
            [0x48, 0x83, 0xc4, 0x80, rest @ ..] => (128, rest),
            [0x48, 0x81, 0xec, a, b, c, d, rest @ ..] => (u32::from_le_bytes([*a, *b, *c, *d]), rest),
            // This instruction only touches the page that the frame has just taken.
            [0x48, 0x83, 0x0c, 0x24, 0x00, rest @ ..] => (0, rest),
            _ => return Some(size),
        };
        size += u64::from(step);
        code = rest;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn calls_are_decoded_on_both_architectures() {
        assert_eq!(x86_call([0, 0, 0, 0xe8, 0xf0, 0xff, 0xff, 0xff], 0x1000), Some(Call::To(0xff0)));
        assert_eq!(x86_call([0, 0, 0xff, 0x15, 0x10, 0, 0, 0], 0x1000), Some(Call::Through(0x1010)));
        assert_eq!(x86_call([0x90; 8], 0x1000), None);
        assert_eq!(arm_call([0, 0, 0, 0, 0xfe, 0xff, 0xff, 0x97], 0x1004), Some(Call::To(0xff8)));
        assert_eq!(arm_call([0, 0, 0, 0, 0x20, 0x00, 0x3f, 0xd6], 0x1004), Some(Call::Computed));
    }

    #[test]
    fn a_frame_is_its_pushes_and_its_locals() {
        assert_eq!(frame_size(&[0x55, 0x48, 0x89, 0xe5, 0x41, 0x54, 0x53, 0x48, 0x83, 0xec, 0x20, 0x90]), Some(48));
        assert_eq!(frame_size(&[0x48, 0x83, 0xec, 0x20]), None);
    }

    #[test]
    fn random_code_gives_answers_within_its_own_bounds() {
        let mut random = fastrand::Rng::with_seed(4);
        for _ in 0..5000 {
            let noise: [u8; 24] = std::array::from_fn(|_| random.u8(..));
            assert!(frame_size(&[&[0x55, 0x48, 0x89, 0xe5], &noise[..]].concat()).unwrap() < 1 << 35);
            assert!(stub_slot(&[&[0xff, 0x25], &noise[..]].concat(), random.u64(..)).is_some());
        }
    }
}
