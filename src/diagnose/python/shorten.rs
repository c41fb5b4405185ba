//! Keeps the frames of a deep stack that say the most: both ends, and the first of the program's own between them.

use std::collections::VecDeque;

use crate::diagnose::Frame;

const INNERMOST: usize = 40;
const OUTERMOST: usize = 12;
/// How many frames of the middle are kept from the program's own code, and how many from its packages.
const FROM_THE_MIDDLE: usize = 4;

/// It is given frames from the innermost outwards.
#[derive(Default)]
pub struct ShortStack {
    kept: Vec<Frame>,
    outermost: VecDeque<Frame>,
    /// The frame that was last left out, unless one has been kept since.
    callee: Option<Frame>,
    own: usize,
    of_packages: usize,
}

impl ShortStack {
    pub fn push(&mut self, frame: Frame) {
        if self.kept.len() < INNERMOST {
            return self.kept.push(frame);
        }
        self.outermost.push_back(frame);
        if self.outermost.len() > OUTERMOST
            && let Some(frame) = self.outermost.pop_front()
        {
            self.consider(frame);
        }
    }

    fn consider(&mut self, frame: Frame) {
        let count = if frame.is_dependency { &mut self.of_packages } else { &mut self.own };
        if frame.is_library || *count >= FROM_THE_MIDDLE {
            self.callee = Some(frame);
            return;
        }
        *count += 1;
        // A cause names the call that the program made, so that frame stays too.
        self.kept.extend(self.callee.take());
        self.kept.push(frame);
    }

    pub fn into_frames(self) -> Vec<Frame> {
        self.kept.into_iter().chain(self.callee).chain(self.outermost).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shortened(depth: u32, own: u32) -> Vec<u32> {
        let mut stack = ShortStack::default();
        for line in 0..depth {
            stack.push(Frame { line: Some(line), is_library: line != own, ..Frame::default() });
        }
        stack.into_frames().into_iter().filter_map(|frame| frame.line).collect()
    }

    #[test]
    fn a_deep_stack_keeps_its_ends_and_its_own_frame_with_the_call_that_it_makes() {
        assert_eq!(shortened(50, 45), Vec::from_iter(0..50));
        assert_eq!(shortened(900, 500), Vec::from_iter((0..40).chain([499, 500]).chain(887..900)));
    }
}
